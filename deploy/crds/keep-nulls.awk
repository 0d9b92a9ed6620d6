# Marks the lists and selectors of spec.match, and the values of their matchLabels, as nullable. The API server would
# otherwise drop a null, such as a template's unset value, before any rule could refuse it, and the policy would match
# more. controller-gen has no marker for the values of a map.
{ print }
/^              [a-zA-Z]+:$/ { inMatch = $1 == "match:" }
/^          [a-zA-Z]+:$/ { inMatch = 0 }
inMatch && /^ +(names|namespaces|selector|namespaceSelector|matchLabels|matchExpressions|additionalProperties):$/ {
	sub(/[a-zA-Z]+:$/, "  nullable: true")
	print
}

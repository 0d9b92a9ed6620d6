# Marks as nullable the lists and selectors of spec.match, the values of their matchLabels, spec.keep with its parts, and
# expire.outcome. The API server would otherwise drop a null, such as a template's unset value, before any rule could
# refuse it, and the policy would delete more. controller-gen has no marker for the values of a map.
{ print }
/^               *(keep|groupBy|labels|outcome):$/ {
	nullable = $0
	sub(/[a-zA-Z]+:$/, "  nullable: true", nullable)
	print nullable
}
/^              [a-zA-Z]+:$/ { inMatch = $1 == "match:" }
/^          [a-zA-Z]+:$/ { inMatch = 0 }
inMatch && /^ +(names|namespaces|selector|namespaceSelector|matchLabels|matchExpressions|additionalProperties):$/ {
	sub(/[a-zA-Z]+:$/, "  nullable: true")
	print
}

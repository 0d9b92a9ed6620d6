package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
)

// requestSteps is the cost of one request, which bounds how many an evaluation makes.
const requestSteps = 2000

// lookUp is the only way in which a policy reads another object.
func (l *look) lookUp(query decide.Query) (reply *decide.Reply, err error) {
	defer func() { l.lookupError = cmp.Or(l.lookupError, err) }()
	if !l.budget.Spend(20+len(l.reach), 0) {
		return nil, l.budget.Err()
	}
	if err = l.permit(query, l.object); err == nil {
		reply, err = l.object.LookUp(query)
	}
	switch {
	case err != nil:
		l.budget.Spend(requestSteps, 0)
		return nil, err
	case l.paidFor[reply]:
	case !l.budget.Spend(requestSteps, 0) || !l.budget.Hold(reply.Bytes):
		return nil, fmt.Errorf("the lookup of %s fails, so narrow it with a namespace or a selector: %w", query.GroupResource(), l.budget.Err())
	case l.paidFor == nil:
		l.paidFor = map[*decide.Reply]bool{reply: true}
	default:
		l.paidFor[reply] = true
	}
	if err := reply.Decode(); err != nil {
		return nil, fmt.Errorf("the lookup of %s fails: %w", query.GroupResource(), err)
	}
	return reply, nil
}

// permit refuses a query, and never narrows it: a list that lacks something could make an object look unused.
// object is nil for a query that is the same for all.
func (c *common) permit(query decide.Query, object *decide.Object) error {
	ownNamespace := query.Group == "" && query.Resource == "namespaces" && query.Name == c.namespace
	switch {
	case c.namespace != "" && query.Namespace != c.namespace && !ownNamespace:
		return fmt.Errorf("a namespaced policy looks up nothing outside its namespace: read from %q, or use a cluster policy", c.namespace)
	case query.IsSecrets() && c.secretField != "":
		return fmt.Errorf("a lookup gives only the metadata of Secrets, and the policy reads a field %q: test a label or an annotation instead", c.secretField)
	case object != nil && !c.reaches(query, object):
		return errors.New("a lookup goes beyond what the policy's text shows, for which its author was checked: write its resource in plain text, and insert only single names")
	default:
		return nil
	}
}

// secretField finds the fields that a Secret has beside its metadata, with the variable that they are taken from.
var secretField = regexp.MustCompile(`(\b(?:target|object)\.\??)?\b(data|stringData|type|immutable)\b\(?`)

// noteSecretFields errs towards finding one. To an expression a field that is withheld looks like one that is not set.
func (c *common) noteSecretFields(sources ...[]string) {
	for _, found := range secretField.FindAllStringSubmatch(strings.Join(slices.Concat(sources...), "\n"), -1) {
		if found[0] == found[2] {
			c.secretField = found[2]
		}
	}
}

// checkFixedLookups makes at once the checks that do not depend on the object.
func (c *common) checkFixedLookups(entries []*contextEntry) error {
	for _, entry := range entries {
		if entry.urlPath == nil || len(entry.urlPath.Sources) > 0 {
			continue
		}
		urlPath, _ := entry.urlPath.Render(c.compiling, nil, nil) // only expressions and the budget can fail
		query, err := parseURLPath(fmt.Sprint(urlPath))
		if err := cmp.Or(err, c.permit(query, nil)); err != nil {
			return fmt.Errorf("the context entry %q: %w", entry.name, err)
		}
	}
	return nil
}

// parseURLPath reads the path of an object or a list. The request is built anew from its parts, so nothing else can be
// reached. Errors quote nothing, as the path may hold an object's text.
func parseURLPath(text string) (query decide.Query, err error) {
	errShape := errors.New("lapse supports only a urlPath that names objects in the Kubernetes API, as in /api/v1/namespaces/ci/pods, and no outside URL")
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "" || parsed.Host != "" || parsed.Fragment != "" {
		return query, errShape
	}
	segments := strings.Split(strings.TrimPrefix(parsed.Path, "/"), "/")
	switch {
	case slices.Contains(segments, ""):
		return query, errShape
	case len(segments) >= 3 && segments[0] == "api":
		query.Version, segments = segments[1], segments[2:]
	case len(segments) >= 4 && segments[0] == "apis":
		query.Group, query.Version, segments = segments[1], segments[2], segments[3:]
	default:
		return query, errShape
	}
	if len(segments) >= 3 && segments[0] == "namespaces" {
		query.Namespace, segments = segments[1], segments[2:]
	}
	padded := append(slices.Clip(segments), "", "")
	query.Resource, query.Name, query.Subresource, query.Floats = padded[0], padded[1], padded[2], true
	if len(segments) > 3 || !slices.Contains([]string{"", "status", "scale"}, query.Subresource) || query.Resource == "watch" || query.Resource == "proxy" {
		return query, errors.New("lapse does not support a urlPath with watch, proxy, or a subresource other than status and scale")
	}
	return withParameters(query, parsed.RawQuery)
}

func withParameters(query decide.Query, encoded string) (decide.Query, error) {
	parameters, err := url.ParseQuery(encoded)
	query.Labels, query.Fields, query.Limit = parameters.Get("labelSelector"), parameters.Get("fieldSelector"), parameters.Get("limit")
	// resourceVersion is dropped: it could only make the answer older.
	for _, known := range []string{"labelSelector", "fieldSelector", "limit", "resourceVersion"} {
		parameters.Del(known)
	}
	if err != nil || len(parameters) > 0 {
		return query, errors.New("lapse does not support parameters in a urlPath other than labelSelector, fieldSelector and limit")
	}
	return query, nil
}

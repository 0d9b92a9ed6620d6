package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/template"
)

// The variables that every cleanup policy has.
const (
	targetVariable  = "target"
	requestVariable = "request"
	imagesVariable  = "images"
)

type contextSpec struct {
	Name     string `json:"name"`
	Variable *struct {
		Value any `json:"value"`
		filterSpec
	} `json:"variable"`
	APICall *struct {
		URLPath string         `json:"urlPath"`
		Method  string         `json:"method"`
		Data    []any          `json:"data"`
		Service map[string]any `json:"service"`
		filterSpec
	} `json:"apiCall"`
	GlobalReference map[string]any `json:"globalReference"`
	ConfigMap       map[string]any `json:"configMap"`
	ImageRegistry   map[string]any `json:"imageRegistry"`
}

type filterSpec struct {
	JMESPath string `json:"jmesPath"`
	Default  any    `json:"default"`
}

// contextEntry is a variable or, if it has a urlPath, an apiCall. What the policy leaves out is nil.
type contextEntry struct {
	name                     string
	value, urlPath, fallback *template.Value
	filter                   *template.Path
	needs                    needs
}

// needs is what a value is made from, through the context entries that it names too.
type needs struct {
	body, clock, lookups bool
	objectText           bool // whoever can write the object can choose it
}

func needsOf(reads jmes.Reads, entries []*contextEntry) needs {
	images := reads.Names(imagesVariable)
	n := needs{body: reads.Body || images, clock: reads.Clock, objectText: images || reads.Names(targetVariable)}
	for _, e := range entries {
		if reads.Names(e.name) {
			n = needs{n.body || e.needs.body, n.clock || e.needs.clock, n.lookups || e.needs.lookups, n.objectText || e.needs.objectText}
		}
	}
	return n
}

func (c *common) noteParts(reads jmes.Reads) {
	if reads.Everything {
		c.parts = nil
	} else if reads.Names(imagesVariable) {
		c.parts = c.parts.With("spec")
	}
	for _, path := range reads.Paths {
		c.parts = c.parts.With(path...)
	}
}

func (c *common) compileContext(specs []contextSpec) (entries []*contextEntry, err error) {
	if err := checkLength("context", len(specs)); err != nil {
		return nil, err
	}
	for _, spec := range specs {
		entry, err := c.compileContextEntry(spec, entries)
		if err != nil {
			return nil, fmt.Errorf("the context entry %.100q: %w", spec.Name, err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (s contextSpec) check(earlier []*contextEntry) error {
	switch call := s.APICall; {
	case s.GlobalReference != nil:
		return errors.New("lapse does not support globalReference: read the objects with an apiCall")
	case s.ConfigMap != nil:
		return errors.New("a cleanup policy cannot have a configMap entry: read it with an apiCall")
	case s.ImageRegistry != nil:
		return errors.New("lapse does not support imageRegistry: it contacts no registry")
	case (s.Variable == nil) == (call == nil):
		return errors.New("give it either variable or apiCall")
	case call != nil && call.Service != nil:
		return errors.New("lapse does not support apiCall.service: it calls no URL outside the Kubernetes API")
	case call != nil && (cmp.Or(call.Method, "GET") != "GET" || len(call.Data) > 0):
		return errors.New("lapse does not support apiCall with method POST or with data: it only reads, with GET")
	case call != nil && call.URLPath == "":
		return errors.New("apiCall needs a urlPath")
	case s.Name == "" || strings.Contains(s.Name, "."):
		return errors.New("give it a name, with no dot")
	case isTaken(s.Name, earlier):
		return errors.New("that name is taken: choose another")
	default:
		return nil
	}
}

func (c *common) compileContextEntry(spec contextSpec, earlier []*contextEntry) (e *contextEntry, err error) {
	if err := spec.check(earlier); err != nil {
		return nil, err
	}
	var reads jmes.Reads
	parse := func(content any) (parsed *template.Value) {
		if content != nil && err == nil {
			parsed, err = template.ParseValue(c.compiling, content)
			reads.Add(parsed.Reads)
			c.noteSecretFields(parsed.Sources)
		}
		return parsed
	}
	var filter filterSpec
	if e = (&contextEntry{name: spec.Name}); spec.Variable != nil {
		filter, e.value = spec.Variable.filterSpec, parse(spec.Variable.Value)
	} else {
		// From here on, an empty segment can only come from a {{ }}, and is refused.
		urlPath := strings.Replace(strings.TrimSuffix(strings.TrimSpace(spec.APICall.URLPath), "/"), "/?", "?", 1)
		if filter, e.urlPath = spec.APICall.filterSpec, parse(urlPath); err == nil {
			c.noteURLPath(e.urlPath)
		}
	}
	if e.fallback = parse(filter.Default); err == nil && filter.JMESPath != "" {
		e.filter, err = template.ParsePath(c.compiling, filter.JMESPath)
		c.noteSecretFields([]string{filter.JMESPath})
	}
	if err != nil {
		return nil, err
	}
	if e.filter != nil && e.value == nil && e.urlPath == nil {
		reads.Add(e.filter.Reads) // it is applied to the variables
	}
	if e.filter != nil {
		reads.Add(e.filter.Inner, jmes.Reads{Clock: e.filter.Reads.Clock})
	}
	c.noteParts(reads)
	c.noteAbsent(fmt.Sprintf("the context entry %.100q", e.name), reads, earlier)
	if e.needs = needsOf(reads, earlier); e.urlPath != nil {
		e.needs.lookups, e.needs.objectText = true, false
	}
	return e, nil
}

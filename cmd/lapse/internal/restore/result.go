package restore

import (
	"fmt"
	"strings"

	"github.com/kube-lapse/lapse/deleter/archive"
)

// Outcome is what became of an object.
type Outcome string

// Exists is for an object that was asked for and is there already, and Present for one that went along with another.
const (
	Restored Outcome = "restored"
	Present  Outcome = "present"
	Exists   Outcome = "exists"
	Failed   Outcome = "failed"
)

// Result concerns one object.
type Result struct {
	Resource  string  `json:"resource"`
	Namespace string  `json:"namespace,omitempty"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	Detail    string  `json:"detail,omitempty"`
	// Protected is set if the restore has given it the protection label, and its mark.
	Protected bool `json:"protected,omitempty"`
	// NotArchived is what went with the object and cannot come back, if its entry says so.
	NotArchived *archive.Omissions `json:"notArchived,omitempty"`
}

// Gaps says what the object's entry lacks.
func (r Result) Gaps() (gaps []string) {
	subject, whatever := "the archive of the Namespace "+r.Name, "lacks any objects"
	if r.Resource != namespaces {
		if r.NotArchived == nil {
			return nil
		}
		subject, whatever = fmt.Sprintf("the archive of %s/%s", r.Resource, r.Name), "lacks any dependents"
	}
	if r.NotArchived == nil {
		return []string{subject + " does not say what it lacks: that is its Secrets, unless lapse ran with --archive-secrets, and all that lapse could not list"}
	}
	if secrets := r.NotArchived.Secrets; len(secrets) > 0 {
		gaps = append(gaps, subject+" lacks these, as lapse ran without --archive-secrets: secrets/"+strings.Join(secrets, ", secrets/"))
	}
	if resources := r.NotArchived.Resources; len(resources) > 0 {
		if r.Resource != namespaces {
			subject = "the archive" // that is the same for many, and said once
		}
		gaps = append(gaps, subject+" "+whatever+" of these resources, which lapse could not list: "+strings.Join(resources, ", "))
	}
	return gaps
}

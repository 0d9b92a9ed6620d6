package sizing

import (
	"errors"
	"fmt"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kube-lapse/lapse/bench/internal/scenario"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/manifest"
	"github.com/kube-lapse/lapse/decide/policy"
)

// AddPolicies reads a manifest, from stdin if the path is "-". Objects that are no policies are passed over, with a note.
func (l *Load) AddPolicies(path string, stdin io.Reader) error {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		stdin = file
	}
	objects, err := manifest.Read(path, stdin)
	if err != nil {
		return err
	}
	before := l.policies
	for _, object := range objects {
		if err := l.addObject(object); err != nil {
			return &manifest.Error{File: path, Line: object.Line(), Err: err}
		}
	}
	if l.policies == before {
		return fmt.Errorf("%s: it has no policy that lapse runs: check each apiVersion and kind", path)
	}
	return nil
}

func (l *Load) addObject(object *manifest.Object) error {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetKind() == "" || object.GetAPIVersion() == "" {
		return errors.New("it lacks apiVersion or kind")
	} else if !policy.Is(resource.GroupResource()) {
		l.passedOver = append(l.passedOver, fmt.Sprintf("%.100s %.100s", object.GetAPIVersion(), object.GetKind()))
		return nil
	}
	if _, err := new(policy.Compiler).Compile(object.Object, nil); err != nil {
		return fmt.Errorf("the policy %q: %w", object.GetName(), err)
	}
	if l.policies++; resource.Group == v1alpha1.Group {
		l.subjects = append(l.subjects, scenario.ExpiryBodies)
	} else {
		l.subjects = append(l.subjects, scenario.KyvernoWatched, scenario.KyvernoScanning)
	}
	return nil
}

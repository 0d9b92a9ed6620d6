package sizing

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kube-lapse/lapse/bench/internal/scenario"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/policy"
)

const maxFile = 16 << 20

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
	if err := l.addManifest(stdin); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (l *Load) addManifest(from io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return err
	} else if len(text) > maxFile {
		return fmt.Errorf("it is larger than %d MiB", maxFile>>20)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")) // the reader splits at LF alone
	documents, before := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))), l.policies
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var content map[string]any
		if err == nil {
			err = yaml.Unmarshal(document, &content)
		}
		if err == nil && content != nil {
			err = l.addObject(content)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
	if l.policies == before {
		return errors.New("it has no policy that lapse runs: check each apiVersion and kind")
	}
	return nil
}

func (l *Load) addObject(content map[string]any) error {
	object := unstructured.Unstructured{Object: content}
	if items, isList := content["items"].([]any); isList {
		var err error
		for _, item := range items {
			member, _ := item.(map[string]any)
			err = errors.Join(err, l.addObject(member))
		}
		return err
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetKind() == "" || object.GetAPIVersion() == "" {
		return errors.New("it lacks apiVersion or kind")
	} else if !policy.Is(resource.GroupResource()) {
		l.passedOver = append(l.passedOver, fmt.Sprintf("%.100s %.100s", object.GetAPIVersion(), object.GetKind()))
		return nil
	}
	if _, err := policy.Compile(content, nil); err != nil {
		return fmt.Errorf("the policy %q: %w", object.GetName(), err)
	}
	if l.policies++; resource.Group == v1alpha1.Group {
		l.subjects = append(l.subjects, scenario.ExpiryBodies)
	} else {
		l.subjects = append(l.subjects, scenario.KyvernoWatched, scenario.KyvernoScanning)
	}
	return nil
}

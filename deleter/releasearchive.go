package deleter

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/deleter/archive"
)

var errNothingLeft = errors.New("all that was to be archived has gone")

// archiveParts adds a file to the release's entry. An attempt that resumes another has less to store, so none replaces
// the file of an earlier one.
func (u *uninstall) archiveParts(parts []decide.Part) error {
	if u.config.Archiving.Archive == nil {
		return nil
	}
	if err := u.storeParts(parts); !errors.Is(err, errNothingLeft) {
		return asUnarchived(err)
	}
	return nil
}

func (u *uninstall) storeParts(parts []decide.Part) error {
	ctx, cancel := context.WithTimeout(u.ctx, archive.LongestWrite)
	defer cancel()
	deletion, digest := u.deletionOf(u.verdict), sha256.New()
	deletion.NotArchived = &archive.Omissions{}
	along := make([]decide.Dependents, len(parts))
	for i, part := range parts {
		_, _ = fmt.Fprintln(digest, part.Record.UID(), part.Record.Version())
		var err error
		if u.verdict.Of(part.Record).Propagation != metav1.DeletePropagationOrphan {
			along[i], err = u.config.Reader.Dependents(ctx, part.Record, u.verdict.Deadline)
		}
		if err != nil {
			return err
		}
		along[i].Keys = slices.DeleteFunc(along[i].Keys, u.isRecord) // the highest owns the lock
		omissions, err := u.omissions(ctx, part.Key, along[i])
		if err != nil {
			return err
		} else if omissions == nil && !u.config.Archiving.keeps(part.Key.Resource) {
			omissions = &archive.Omissions{Secrets: []string{part.Key.Name()}}
		}
		deletion.NotArchived.Add(omissions)
	}
	deletion.Part = fmt.Sprintf("%.6x", digest.Sum(nil))
	versions := map[decide.Key]string{}
	err := u.config.Archiving.Write(ctx, deletion, func(add func(map[string]any) error) error {
		for i, part := range slices.Backward(parts) { // the highest record comes first
			version, err := u.addPart(ctx, part.Record, add)
			if err == nil && version != "" {
				versions[part.Key], err = version, u.addAlong(ctx, part.Key, along[i].Keys, add)
			}
			if err != nil {
				return err
			}
		}
		if len(versions) == 0 {
			return errNothingLeft
		}
		return nil
	})
	for _, part := range parts {
		if err == nil {
			u.archived[part.Record.UID()] = versions[part.Key]
		}
	}
	return err
}

func (u *uninstall) isRecord(key decide.Key) bool {
	revision, named := helm.RevisionNamed(key.Name())
	return named && key.Area() == u.key.Area().Stored() && revision.Release == u.key.Name()
}

// addPart returns the version that the entry stands for, which is empty if the object has gone.
func (u *uninstall) addPart(ctx context.Context, part *decide.Record, add func(map[string]any) error) (version string, err error) {
	if !u.config.Archiving.keeps(part.Key().Resource) {
		return part.Version(), nil
	}
	body, err := u.config.Reader.CurrentBody(ctx, part.Key())
	if object := (unstructured.Unstructured{Object: body}); err == nil && object.GetUID() == part.UID() {
		return object.GetResourceVersion(), add(body)
	}
	return "", err
}

package rig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"
)

// Pipeline adds runs to a batch of Jobs, each of which is to displace the oldest.
type Pipeline struct {
	site  *Site
	batch Batch // its Count takes in the runs that were added
	watch *watchtools.RetryWatcher
	names []string // of the Jobs that exist, oldest first
}

// Continue comes after the batch is made. Stop must follow.
func (s *Site) Continue(ctx context.Context, batch Batch) (*Pipeline, error) {
	list, err := s.metadataOf(batch.Kind).List(ctx, metav1.ListOptions{LabelSelector: batch.selector()})
	if err != nil {
		return nil, err
	} else if len(list.Items) != batch.Count {
		return nil, fmt.Errorf("%d of the newest %d Jobs are left", len(list.Items), batch.Count)
	}
	slices.SortFunc(list.Items, func(a, b metav1.PartialObjectMetadata) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	p := &Pipeline{site: s, batch: batch}
	for _, job := range list.Items {
		p.names = append(p.names, job.Name)
	}
	p.watch, err = s.watchBatch(ctx, batch, list.ResourceVersion)
	return p, err
}

// Run makes a Job and finishes it. It returns the time from sending that status until a watch shows the oldest as deleted.
func (p *Pipeline) Run(ctx context.Context) (time.Duration, error) {
	meta, oldest := p.batch.meta(p.batch.Count), p.names[0]
	p.batch.Count, p.names = p.batch.Count+1, append(p.names[1:], meta.Name)
	if err := p.site.startJob(ctx, meta, nil); err != nil {
		return 0, err
	}
	finished := time.Now()
	if err := p.site.finishJob(ctx, meta.Name, finished); err != nil {
		return 0, err
	}
	for timeout := time.After(patience); ; {
		select {
		case event, open := <-p.watch.ResultChan():
			switch job, isJob := event.Object.(*metav1.PartialObjectMetadata); {
			case !open:
				return 0, context.Canceled
			case !isJob:
				return 0, fmt.Errorf("cannot watch jobs: %w", apierrors.FromObject(event.Object))
			case event.Type != watch.Deleted:
			case job.Name != oldest:
				return 0, fmt.Errorf("the Job %s was deleted, though %s is the oldest", job.Name, oldest)
			default:
				return time.Since(finished), nil
			}
		case <-timeout:
			return 0, fmt.Errorf("the Job %s is still there, long after %s has displaced it", oldest, meta.Name)
		}
	}
}

// Stop ends the watch.
func (p *Pipeline) Stop() { p.watch.Stop() }

// AmidWrites runs work while one client changes a ConfigMap again and again. The cluster's resourceVersion then moves
// on between any two requests, as that of a busy cluster does.
func (s *Site) AmidWrites(ctx context.Context, work func() error) error {
	name := "busy-" + rand.String(8)
	if err := s.createConfigMap(ctx, s.Namespace, metav1.ObjectMeta{Name: name}, ""); err != nil {
		return err
	}
	done, failed := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for i := 0; ; i++ {
			select {
			case <-done:
				failed <- err
				return
			case <-time.After(time.Millisecond):
				patch := fmt.Appendf(nil, `{"data": {"data": "%d"}}`, i)
				err = cmp.Or(err, failure(s.clientset.CoreV1().ConfigMaps(s.Namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})))
			}
		}
	}()
	err := work()
	close(done)
	return cmp.Or(err, <-failed)
}

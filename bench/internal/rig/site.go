// Package rig treats a controller as a black box: it creates objects, watches them go, and reads the process's memory
// and CPU and the API server's counts of requests.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

const (
	// runLabel marks each cluster-scoped object that a run makes, with the name of the run's Namespace.
	runLabel = "lapse.dev/bench"
	// patience bounds each wait for something that should be prompt.
	patience = 5 * time.Minute
)

// Config says where a Site is, and whom it measures.
type Config struct {
	// REST is nil for a sandbox of its own.
	REST *rest.Config
	// Lapse is the binary's path, unless the controller is External. PID is then its process, or 0.
	Lapse    string
	External bool
	PID      int
	Progress io.Writer
}

// Site is a Namespace of its own on an API server.
type Site struct {
	Config
	Namespace string
	Server    string // for the report

	box       *sandbox.Sandbox
	clientset *kubernetes.Clientset
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	account   *rest.Config
	creation  creationRate
}

// Open makes the Namespace, and first the sandbox if there is to be one. Close must follow.
func Open(ctx context.Context, config Config) (_ *Site, err error) {
	s := &Site{Config: config, Namespace: "lapse-bench-" + rand.String(6)}
	if config.REST == nil {
		if s.box, err = sandbox.Start(ctx, sandbox.Config{Progress: config.Progress}); err != nil {
			return nil, err
		}
		s.REST = s.box.Admin()
	}
	s.REST = rest.CopyConfig(s.REST)
	s.REST.QPS, s.REST.WarningHandler = -1, rest.NoWarnings{}
	if err := s.connect(ctx); err != nil {
		if s.box != nil {
			err = errors.Join(err, s.box.Stop())
		}
		return nil, fmt.Errorf("cannot use the API server at %s: %w", s.REST.Host, err)
	}
	// An interrupt must not leave it open whether there is something to remove.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if _, err := s.clientset.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: s.own(s.Namespace)}, metav1.CreateOptions{}); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make a namespace to work in: %w", err), s.Close(ctx))
	}
	return s, nil
}

func (s *Site) connect(ctx context.Context) (err error) {
	var dynamicErr, metadataErr error
	s.clientset, err = kubernetes.NewForConfig(s.REST)
	s.dynamic, dynamicErr = dynamic.NewForConfig(s.REST)
	s.metadata, metadataErr = metadata.NewForConfig(s.REST)
	if err := errors.Join(err, dynamicErr, metadataErr); err != nil {
		return err
	}
	version, err := s.clientset.ServerVersionWithContext(ctx)
	if err != nil {
		return err
	}
	if s.Server = "Kubernetes " + version.GitVersion; s.box != nil {
		s.Server += " in the sandbox"
	}
	return nil
}

func (s *Site) own(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{runLabel: s.Namespace}}
}

// Close removes what the run made, even if ctx has ended.
func (s *Site) Close(ctx context.Context) error {
	if s.box != nil {
		return s.box.Stop()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 6*patience)
	defer cancel()
	s.Say("removing the namespace %s", s.Namespace)
	own, namespaces, rbac := metav1.ListOptions{LabelSelector: runLabel + "=" + s.Namespace}, s.clientset.CoreV1().Namespaces(), s.clientset.RbacV1()
	var err error
	if s.account != nil {
		err = errors.Join(rbac.ClusterRoleBindings().DeleteCollection(ctx, metav1.DeleteOptions{}, own), rbac.ClusterRoles().DeleteCollection(ctx, metav1.DeleteOptions{}, own))
	}
	err = errors.Join(err, wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		left, err := namespaces.List(ctx, own)
		if err != nil {
			return false, err
		}
		for _, namespace := range left.Items {
			if namespace.DeletionTimestamp == nil {
				err = errors.Join(err, ignoreGone(namespaces.Delete(ctx, namespace.Name, metav1.DeleteOptions{})))
			}
		}
		return len(left.Items) == 0, err
	}))
	if err != nil {
		return fmt.Errorf("cannot clean up, so run \"kubectl delete namespaces,clusterroles,clusterrolebindings -l %s\": %w", own.LabelSelector, err)
	}
	return nil
}

// Say reports progress.
func (c Config) Say(format string, values ...any) {
	_, _ = fmt.Fprintf(c.Progress, "  "+format+"\n", values...)
}

// Until polls until the condition holds.
func Until(ctx context.Context, what string, every time.Duration, condition func() (bool, error)) error {
	if err := wait.PollUntilContextTimeout(ctx, every, patience, true, func(context.Context) (bool, error) { return condition() }); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}

// Sleep returns early, with an error, if ctx ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

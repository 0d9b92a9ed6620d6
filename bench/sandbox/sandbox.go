// Package sandbox runs a real Kubernetes control plane on loopback: etcd, kube-apiserver and kube-controller-manager.
// There is no kubelet or scheduler, so Pods never start.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Config is what a Sandbox needs.
type Config struct {
	// Progress hears of slow steps, such as installing the programs. It may be nil.
	Progress io.Writer
	// Complete adds the controllers and the admission that fill and limit a namespace: ServiceAccounts, quotas, CronJobs
	// and so on. They make objects that nobody has asked for.
	Complete bool
}

// Sandbox is a running control plane with RBAC on.
type Sandbox struct {
	environment *envtest.Environment
	manager     *exec.Cmd
	dir         string
}

// Start installs the programs if need be, and returns once the API server answers. Stop must follow.
func Start(ctx context.Context, config Config) (_ *Sandbox, err error) {
	if config.Progress == nil {
		config.Progress = io.Discard
	}
	// Left without a logger for half a minute, as during a first build, envtest prints a stack trace.
	log.SetLogger(logr.Discard())
	programs, err := findPrograms(ctx, config.Progress)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "lapse-sandbox-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{dir: dir, environment: &envtest.Environment{
		UseExistingCluster:       new(false), // whatever the environment says: tests here delete things
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	plane := &s.environment.ControlPlane
	// envtest would remove folders of its own choice at each stop, and so at a restart.
	plane.Etcd = &envtest.Etcd{Path: programs.etcd, DataDir: filepath.Join(dir, "etcd")}
	plane.Etcd.Configure().Set("quota-backend-bytes", "8000000000") // the default has no room for the largest benchmark
	plane.GetAPIServer().Path, plane.GetAPIServer().CertDir = programs.apiServer, dir
	plane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("feature-gates", programs.gates).
		Set("shutdown-send-retry-after", "true").        // or it waits a minute for open watches
		Set("service-cluster-ip-range", "127.77.0.0/16") // even Service addresses stay on loopback
	controllers := usualControllers
	if config.Complete {
		controllers += "," + furtherControllers
		plane.GetAPIServer().Configure().Disable("disable-admission-plugins")
	}
	if _, err := s.environment.Start(); err != nil {
		return nil, fmt.Errorf("cannot start %s and %s: %w", programs.etcd, programs.apiServer, err)
	}
	if err := s.startManager(programs, controllers); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", programs.controllerManager, err)
	}
	return s, nil
}

// Without the usual controllers namespaces never finish deleting, nothing cascades, roles do not aggregate and no label
// is copied from one object to another. ttl-after-finished is there to be measured against.
const (
	usualControllers = "namespace,garbagecollector,clusterrole-aggregation,serviceaccount-token,persistentvolume-binder,pvc-protection,pv-protection," +
		"deployment,replicaset,statefulset,job,endpoint,endpointslice,ttl-after-finished"
	furtherControllers = "serviceaccount,root-ca-cert-publisher,resourcequota,daemonset,cronjob,replicationcontroller,disruption,endpointslicemirroring,ephemeral-volume"
)

func (s *Sandbox) startManager(programs programs, controllers string) error {
	kubeconfig := filepath.Join(s.dir, "admin.kubeconfig")
	if err := os.WriteFile(kubeconfig, s.environment.KubeConfig, 0o600); err != nil {
		return err
	}
	manager := exec.Command(programs.controllerManager, "--kubeconfig", kubeconfig, "--secure-port=0", "--leader-elect=false", //nolint:noctx // Stop ends it
		"--use-service-account-credentials", "--kube-api-qps=500", "--kube-api-burst=1000",
		"--service-account-private-key-file", filepath.Join(s.dir, "sa-signer.key"),
		"--controllers="+controllers, "--feature-gates="+programs.gates)
	if err := manager.Start(); err != nil {
		return err
	}
	s.manager = manager
	return nil
}

// Admin returns the credentials of a cluster administrator, with no client-side rate limit.
func (s *Sandbox) Admin() *rest.Config {
	config := rest.CopyConfig(s.environment.Config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config
}

// WriteKubeconfig stores a server's address and credentials as a kubeconfig file with the context "sandbox".
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: config.Host, CertificateAuthority: config.CAFile, CertificateAuthorityData: config.CAData,
			TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// EtcdURL returns the address of the store, for tests that need a state which the API refuses to make.
func (s *Sandbox) EtcdURL() string { return s.environment.ControlPlane.Etcd.URL.String() }

// RestartAPIServer stops it, calls meanwhile, and returns once it answers again.
func (s *Sandbox) RestartAPIServer(meanwhile func()) error {
	return restart(s.environment.ControlPlane.APIServer, meanwhile)
}

// RestartEtcd is RestartAPIServer for the store, which keeps its data.
func (s *Sandbox) RestartEtcd(meanwhile func()) error {
	return restart(s.environment.ControlPlane.Etcd, meanwhile)
}

type program interface {
	Start() error
	Stop() error
}

func restart(p program, meanwhile func()) error {
	if err := p.Stop(); err != nil {
		return err
	}
	meanwhile()
	return p.Start()
}

// Stop ends the processes and removes their data.
func (s *Sandbox) Stop() error {
	if s.manager != nil {
		// It has no state to save, and it may already have ended with the terminal's interrupt.
		_ = s.manager.Process.Kill()
		_ = s.manager.Wait()
	}
	return errors.Join(s.environment.Stop(), os.RemoveAll(s.dir))
}

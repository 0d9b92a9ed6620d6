package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

var errNoMatch = errors.New("no object matches the selector")

// kube is a cluster as kubectl's flags choose it.
type kube struct {
	*genericclioptions.ConfigFlags
	home          string // lapse's own namespace
	allNamespaces bool
	selector      string
	// behind is how far the local clock is behind the API server's.
	behind atomic.Int64
}

func newKube(command *cobra.Command) *kube {
	k := &kube{ConfigFlags: genericclioptions.NewConfigFlags(true)}
	k.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.UserAgent, config.QPS = "lapse/"+version(), -1
		config.WarningHandler = rest.NewWarningWriter(command.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dated{next, k} })
		return config
	}
	all := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	k.AddFlags(all)
	all.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace"}, flag.Name)
	})
	command.Flags().AddFlagSet(all)
	k.addCompletions(command)
	return k
}

// withController is for the commands that give the controller's verdicts.
func (k *kube) withController(command *cobra.Command) *kube {
	command.Flags().StringVar(&k.home, "lapse-namespace", ownName, "the namespace of the running lapse, with its settings, its rights and its stop")
	return k
}

func (k *kube) withSelection(command *cobra.Command) *kube {
	command.Flags().BoolVarP(&k.allNamespaces, "all-namespaces", "A", false, "objects in all namespaces, and cluster-scoped ones")
	command.Flags().StringVarP(&k.selector, "selector", "l", "", "only objects with these labels, such as app=web")
	return k
}

func (k *kube) rest() (*rest.Config, error) {
	loader := k.ToRawKubeConfigLoader()
	config, err := k.ToRESTConfig()
	// With no cluster named, the library would try localhost:8080.
	if raw, rawErr := loader.RawConfig(); err == nil && rawErr == nil && *k.APIServer == "" && config.Host == clientcmd.ClusterDefaults.Server {
		if current := raw.Contexts[cmp.Or(*k.Context, raw.CurrentContext)]; *k.ClusterName == "" && (current == nil || raw.Clusters[current.Cluster] == nil) {
			err = clientcmd.ErrEmptyConfig
		}
	}
	if err != nil && strings.HasPrefix(err.Error(), genericclioptions.ErrEmptyConfig.Error()) {
		err = clientcmd.ErrEmptyConfig
	}
	return checkKubeconfig(config, err, loader.ConfigAccess().GetLoadingPrecedence())
}

// namespace returns that of -n or the context, and nothing for -A.
func (k *kube) namespace() (string, error) {
	if k.allNamespaces {
		return "", nil
	}
	name := k.contextNamespace()
	return name, checkNamespace(name)
}

// contextNamespace leaves a broken kubeconfig to rest, as some commands can do without a cluster.
func (k *kube) contextNamespace() string {
	name, _, _ := k.ToRawKubeConfigLoader().Namespace()
	return cmp.Or(*k.Namespace, name, metav1.NamespaceDefault)
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not the name of a namespace", name)
	}
	return nil
}

// resolve asks the cluster only for a name that is not one of Kubernetes' own. A release is Helm's, unless a CRD has that name.
func (k *kube) resolve(ctx context.Context, text string) (*decide.Resource, error) {
	name, err := decide.ParseResourceName(text)
	if err != nil {
		return nil, err
	}
	named := decide.Named(decide.WithReleases(offline.Resources(nil)), name.Names)
	if len(named) == 0 {
		served, err := k.discover(ctx)
		switch named = decide.Named(served, name.Names); {
		case len(named) == 0 && decide.MayMeanReleases(text):
			return releaseResource(), nil
		case err != nil:
			return nil, fmt.Errorf("%q is not one of Kubernetes' own resources, and the cluster cannot be asked: %w", text, err)
		}
	}
	return decide.OnlyResource(text, named)
}

// labelSelector returns that of -l, which picks everything if it is not given.
func (k *kube) labelSelector() (labels.Selector, error) {
	selector, err := labels.Parse(k.selector)
	if err != nil {
		return nil, fmt.Errorf("-l is %q: %w", k.selector, err)
	}
	return selector, nil
}

// splitKinds takes "jobs pods" and "jobs,pods" alike.
func splitKinds(args []string) []string {
	return strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' })
}

func (k *kube) discover(ctx context.Context) ([]*decide.Resource, error) {
	config, err := k.rest()
	if err != nil {
		return nil, err
	}
	return informers.Discover(ctx, config)
}

// freshMapper is ToRESTMapper for a process that outlasts changes to the cluster's kinds.
func (k *kube) freshMapper() (meta.RESTMapper, error) {
	mapper, err := k.ToRESTMapper()
	if err == nil {
		meta.MaybeResetRESTMapper(mapper)
	}
	return mapper, err
}

// objects reads those that the arguments and the selector name, as kubectl would.
func (k *kube) objects(args []string) ([]*resource.Info, error) {
	namespace, err := k.namespace()
	if err == nil {
		_, err = k.rest()
	}
	if err != nil {
		return nil, err
	} else if len(args) == 0 || len(args) == 1 && !strings.Contains(args[0], "/") && k.selector == "" {
		return nil, errors.New("name an object as KIND/NAME, or some as KIND -l SELECTOR")
	}
	infos, err := resource.NewBuilder(k).Unstructured().NamespaceParam(namespace).DefaultNamespace().AllNamespaces(k.allNamespaces).
		LabelSelectorParam(k.selector).ResourceTypeOrNameArgs(false, args...).RequestChunksOf(500).Flatten().Do().Infos()
	if err == nil && len(infos) == 0 {
		err = fmt.Errorf("%w %q", errNoMatch, k.selector)
	}
	return infos, err
}

// now goes by the API server's last answer where the local clock is wrong, which would move every deadline.
func (k *kube) now() time.Time {
	const unsure = 3 * time.Second // the server tells whole seconds, and the answer takes time
	if behind := time.Duration(k.behind.Load()); behind.Abs() > unsure {
		return time.Now().Add(behind)
	}
	return time.Now()
}

type dated struct {
	next http.RoundTripper
	kube *kube
}

func (d dated) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			d.kube.behind.Store(int64(time.Until(date)))
		}
	}
	return response, err
}

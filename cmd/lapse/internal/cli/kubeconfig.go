package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// connection holds the flags that choose a cluster.
type connection struct {
	kubeconfig, context string
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, then the Pod's service account)")
	flags.StringVar(&c.context, "context", "", "kubeconfig context (default: the current one)")
}

func (c *connection) load() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil // lapse does not write to the user's files
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context}).ClientConfig()
	return checkKubeconfig(config, err, rules.GetLoadingPrecedence())
}

// checkKubeconfig takes the result of loading the files.
func checkKubeconfig(config *rest.Config, err error, paths []string) (*rest.Config, error) {
	files := strings.Join(paths, ", ")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the kubeconfig %s does not exist: give --kubeconfig the path of one", files)
	case clientcmd.IsEmptyConfig(err):
		return nil, fmt.Errorf("no kubeconfig names a cluster (looked in %s), and this is not a Pod: pass --kubeconfig or set KUBECONFIG; "+
			"if the file has no current-context, pass --context", files)
	case err != nil:
		return nil, fmt.Errorf("cannot use the kubeconfig %s: %w; correct it, or choose another with --kubeconfig or --context", files, err)
	}
	config.UserAgent = "lapse/" + version()
	return config, nil
}

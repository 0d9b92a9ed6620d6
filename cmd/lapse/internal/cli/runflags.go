package cli

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/decide"
)

const (
	maxWorkers           = 1024
	minDiscoveryInterval = time.Second
)

// runFlags holds the flags of "lapse run". Those that need no parsing go straight into plain.
type runFlags struct {
	connection
	plain engine.Config

	namespaces, resources, excludeResources   []string
	protectNamespaces, protectResources       []string
	protectOwners, protectSelectors           []string
	metricsAddress, webhookAddress, logFormat string
	profileAddress, kyvernoConfig             string
	metricsPort                               uint16
}

func (f *runFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		kyvernos := map[string]string{
			"ttlReconciliationInterval": "discovery-interval", "loggingFormat": "log-format",
			"clientRateLimitQPS": "delete-rate", "clientRateLimitBurst": "delete-burst",
		}
		return pflag.NormalizedName(cmp.Or(kyvernos[name], name))
	})
	f.addFlags(flags)
	flags.BoolVar(&f.plain.DryRun, "dry-run", false, "write audit lines for what would be deleted, and nothing to the cluster")

	flags.StringSliceVar(&f.namespaces, "namespaces", nil, "delete only these namespaces and the objects in them (default: all)")
	flags.StringSliceVar(&f.resources, "resources", nil, "delete only these resources, such as jobs.batch,configmaps (default: all that lapse has rights on)")
	flags.StringSliceVar(&f.excludeResources, "exclude-resources", nil, "leave these resources alone")

	flags.StringArrayVar(&f.protectSelectors, "protect-selector", nil, "label selector that protects as "+decide.ProtectLabel+" does; repeat the flag for more")
	flags.StringSliceVar(&f.protectNamespaces, "protect-namespaces", nil, "namespaces to protect, beside kube-system, kube-public, kube-node-lease and $POD_NAMESPACE")
	flags.StringSliceVar(&f.protectResources, "protect-resources",
		[]string{"customresourcedefinitions.apiextensions.k8s.io", "nodes", "apiservices.apiregistration.k8s.io", "persistentvolumes"},
		"resources that are never deleted; replaces the default")
	flags.StringSliceVar(&f.protectOwners, "protect-owners", nil, "keep objects that have an owner of one of these kinds, such as StatefulSet.apps")
	flags.StringVar(&f.kyvernoConfig, "kyverno-config", "kyverno/kyverno", "namespace/name of the ConfigMap with Kyverno's resourceFilters, or 0 for none")
	flags.DurationVar(&f.plain.Guards.RelabelGrace, "relabel-grace", time.Minute, "wait this long when a new duration makes an old object overdue")

	flags.Float64Var(&f.plain.DeleteRate, "delete-rate", 200, "DELETE requests a second; also spelled --clientRateLimitQPS")
	flags.IntVar(&f.plain.DeleteBurst, "delete-burst", 1000, "DELETE requests that may go at once after a quiet spell; also spelled --clientRateLimitBurst")
	flags.IntVar(&f.plain.Workers, "workers", 32, "delete workers")
	flags.Int64Var(&f.plain.MaxDeletes, "max-deletes", 0, "limits.maxDeletes for the policies that set none (default: no limit)")
	flags.DurationVar(&f.plain.MaxDeletesPer, "max-deletes-per", time.Hour, "the window of --max-deletes")
	flags.DurationVar(&f.plain.StuckAfter, "stuck-after", time.Minute, "report an expired object that is still terminating after this long")
	flags.DurationVar(&f.plain.DiscoveryInterval, "discovery-interval", time.Minute,
		"how often to look for new resources and rights; also spelled --ttlReconciliationInterval")

	flags.StringVar(&f.metricsAddress, "metrics-bind-address", "127.0.0.1:8080", "address of /metrics, /healthz and /readyz, or 0 for none")
	flags.Uint16Var(&f.metricsPort, "metricsPort", 0, "replaces the port of --metrics-bind-address; Kyverno's spelling")
	flags.StringVar(&f.webhookAddress, "webhook-bind-address", "0", "address of the webhook that checks policies, or 0 for none")
	flags.StringVar(&f.plain.WebhookConfiguration, "webhook-configuration", "lapse", "the ValidatingWebhookConfiguration that is given the webhook's certificate")
	flags.StringVar(&f.profileAddress, "pprof-bind-address", "0", "address of Go's profiles, under /debug/pprof/, or 0 for none")
	flags.StringVar(&f.logFormat, "log-format", "", "text or json (default: text on a terminal, else json); also spelled --loggingFormat")
}

// config returns the settings, or the first thing that is wrong with them.
func (f *runFlags) config(flags *pflag.FlagSet) (engine.Config, error) {
	config := f.plain
	check := func(ok bool, flag, cure string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("--%s is %q: %s", flag, strings.Trim(flags.Lookup(flag).Value.String(), "[]"), cure)
	}
	// An unset variable in a script must not turn "only these" into "all".
	const emptyScope = "name at least one, or leave the flag out for all"
	protectNamespaces := append(slices.Clone(f.protectNamespaces), strings.Fields(os.Getenv("POD_NAMESPACE"))...)
	if host, _, err := net.SplitHostPort(f.metricsAddress); err == nil && flags.Changed("metricsPort") {
		f.metricsAddress = net.JoinHostPort(host, strconv.Itoa(int(f.metricsPort)))
	}
	if f.kyvernoConfig != "0" {
		config.KyvernoConfig.Namespace, config.KyvernoConfig.Name, _ = strings.Cut(strings.ToLower(strings.TrimSpace(f.kyvernoConfig)), "/")
	}
	err := cmp.Or(
		check(f.kyvernoConfig == "0" || len(validation.IsDNS1123Label(config.KyvernoConfig.Namespace))+len(validation.IsDNS1123Subdomain(config.KyvernoConfig.Name)) == 0,
			"kyverno-config", "write namespace/name, or 0 for none"),
		check(config.DeleteRate > 0 && !math.IsInf(config.DeleteRate, 0), "delete-rate", "give a number above 0"),
		check(config.DeleteBurst > 0, "delete-burst", "give 1 or more"),
		check(config.Workers > 0 && config.Workers <= maxWorkers, "workers", fmt.Sprint("give 1 to ", maxWorkers)),
		check(config.MaxDeletes >= 0, "max-deletes", "give 1 or more, or 0 for no limit"),
		check(config.MaxDeletesPer >= time.Second, "max-deletes-per", "give 1s or more"),
		check(config.Guards.RelabelGrace >= 0, "relabel-grace", "give 0 or more"),
		check(config.StuckAfter >= 0, "stuck-after", "give 0 or more"),
		check(config.DiscoveryInterval >= minDiscoveryInterval, "discovery-interval", "give 1s or more"),
		check(f.metricsAddress != "", "metrics-bind-address", "give host:port, or 0 for none"),
		check(f.profileAddress != "", "pprof-bind-address", "give host:port, or 0 for none"),
		check(f.webhookAddress != "", "webhook-bind-address", "give host:port, or 0 for none"),
		check(config.WebhookConfiguration != "", "webhook-configuration", "give its name"),
		check(len(f.namespaces) > 0 || !flags.Changed("namespaces"), "namespaces", emptyScope),
		check(len(f.resources) > 0 || !flags.Changed("resources"), "resources", emptyScope),
		parseEach("--namespaces", f.namespaces, parseNamespace, &config.Scope.Namespaces),
		parseEach("--resources", f.resources, decide.ParseResourceName, &config.Scope.Resources),
		parseEach("--exclude-resources", f.excludeResources, decide.ParseResourceName, &config.Scope.ExcludeResources),
		parseEach("--protect-selector", f.protectSelectors, parseSelector, &config.Guards.Selectors),
		parseEach("--protect-namespaces or POD_NAMESPACE", protectNamespaces, parseNamespace, &config.Guards.Namespaces),
		parseEach("--protect-resources", f.protectResources, decide.ParseResourceName, &config.Guards.Resources),
		parseEach("--protect-owners", f.protectOwners, decide.ParseResourceName, &config.Guards.Owners),
	)
	return config, err
}

func parseEach[S ~[]T, T any](flag string, texts []string, parse func(string) (T, error), into *S) error {
	for _, text := range texts {
		value, err := parse(text)
		if err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		*into = append(*into, value)
	}
	return nil
}

func parseNamespace(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("%q is not the name of a namespace: write each name in full, with commas between", text)
	}
	return name, nil
}

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil || selector.Empty() {
		return nil, fmt.Errorf("%q is not a label selector: write it as for kubectl -l, such as keep=true", text)
	}
	return selector, nil
}

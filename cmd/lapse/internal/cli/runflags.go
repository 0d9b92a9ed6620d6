package cli

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
)

const (
	maxWorkers           = 1024
	minDiscoveryInterval = time.Second
)

// runFlags holds the flags of "lapse run". Those that need no parsing go straight into plain.
type runFlags struct {
	connection
	settings settings
	safety   safetyNet
	plain    engine.Config

	leaderElect                               bool
	lease                                     types.NamespacedName
	metricsAddress, webhookAddress, logFormat string
	profileAddress                            string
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
	f.settings.addFlags(flags)
	f.safety.addFlags(flags)
	flags.DurationVar(&f.plain.MaxClockSkew, "max-clock-skew", time.Second, "pause while the local clock is further ahead of the API server's than this")
	flags.BoolVar(&f.plain.Standalone, "standalone", false, "delete even beside an install that this process is no part of, passing over its stop and its settings")
	flags.IntVar(&f.plain.LoopRounds, "loop-rounds", 5, "back off after deleting an object and its replacements this often in a row, or 0 for never")

	flags.Float64Var(&f.plain.DeleteRate, "delete-rate", 200, "DELETE requests a second; also spelled --clientRateLimitQPS")
	flags.IntVar(&f.plain.DeleteBurst, "delete-burst", 1000, "DELETE requests that may go at once after a quiet spell; also spelled --clientRateLimitBurst")
	flags.IntVar(&f.plain.Workers, "workers", 32, "delete workers")
	flags.DurationVar(&f.plain.StuckAfter, "stuck-after", time.Minute, "report an expired object that is still terminating after this long")
	flags.DurationVar(&f.plain.DiscoveryInterval, "discovery-interval", time.Minute,
		"how often to look for new resources and rights; also spelled --ttlReconciliationInterval")

	flags.BoolVar(&f.leaderElect, "leader-elect", false, "delete only while holding a Lease, and stand by otherwise")
	flags.StringVar(&f.lease.Namespace, "leader-election-namespace", "", "the namespace of the Lease (default: $POD_NAMESPACE)")
	flags.StringVar(&f.lease.Name, "leader-election-id", ownName, "the name of the Lease")

	flags.StringVar(&f.metricsAddress, "metrics-bind-address", "127.0.0.1:8080", "address of /metrics, /healthz and /readyz, or 0 for none")
	flags.Uint16Var(&f.metricsPort, "metricsPort", 0, "replaces the port of --metrics-bind-address; Kyverno's spelling")
	flags.StringVar(&f.webhookAddress, "webhook-bind-address", "0", "address of the webhook that checks policies and answers users, or 0 for none")
	flags.StringVar(&f.plain.WebhookConfiguration, "webhook-configuration", "lapse", "the validating and the mutating webhook configuration that are given the webhook's certificate")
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
	if host, _, err := net.SplitHostPort(f.metricsAddress); err == nil && flags.Changed("metricsPort") {
		f.metricsAddress = net.JoinHostPort(host, strconv.Itoa(int(f.metricsPort)))
	}
	home, err := podNamespace()
	if err = cmp.Or(err, f.settings.fill(&config, home)); err != nil {
		return config, err
	}
	if f.leaderElect {
		config.Lease = types.NamespacedName{Namespace: cmp.Or(f.lease.Namespace, home), Name: f.lease.Name}
	}
	// A dry run by hand must not pass its settings off as those of the install.
	if home != "" && (!config.DryRun || f.leaderElect) {
		config.Settings, err = f.settings.publisher()
	}
	return config, cmp.Or(err,
		check(f.leaderElect || !flags.Changed("leader-election-namespace") && !flags.Changed("leader-election-id"),
			"leader-elect", "turn it on, or leave out the flags that name the Lease"),
		check(!f.leaderElect || len(validation.IsDNS1123Label(config.Lease.Namespace)) == 0, "leader-election-namespace", "give the namespace of the Lease, or set POD_NAMESPACE"),
		check(len(validation.IsDNS1123Subdomain(f.lease.Name)) == 0, "leader-election-id", "give a name for the Lease, in lower case"),
		check(config.DeleteRate > 0 && !math.IsInf(config.DeleteRate, 0), "delete-rate", "give a number above 0"),
		check(config.DeleteBurst > 0, "delete-burst", "give 1 or more"),
		check(config.Workers > 0 && config.Workers <= maxWorkers, "workers", fmt.Sprint("give 1 to ", maxWorkers)),
		check(config.MaxDeletes >= 0, "max-deletes", "give 1 or more, or 0 for no limit"),
		check(config.MaxDeletesPer >= time.Second, "max-deletes-per", "give 1s or more"),
		check(config.MaxClockSkew >= time.Second, "max-clock-skew", "give 1s or more, as the API server tells the time in whole seconds"),
		check(config.LoopRounds >= 0, "loop-rounds", "give 1 or more, or 0 for never"),
		check(config.Guards.RelabelGrace >= 0, "relabel-grace", "give 0 or more"),
		check(config.StuckAfter >= 0, "stuck-after", "give 0 or more"),
		check(config.DiscoveryInterval >= minDiscoveryInterval, "discovery-interval", "give 1s or more"),
		check(f.metricsAddress != "", "metrics-bind-address", "give host:port, or 0 for none"),
		check(f.profileAddress != "", "pprof-bind-address", "give host:port, or 0 for none"),
		check(f.webhookAddress != "", "webhook-bind-address", "give host:port, or 0 for none"),
		check(config.WebhookConfiguration != "", "webhook-configuration", "give its name"),
		check(len(f.settings.Namespaces) > 0 || !flags.Changed("namespaces"), "namespaces", emptyScope),
		check(len(f.settings.Resources) > 0 || !flags.Changed("resources"), "resources", emptyScope),
		check(f.settings.Shard != "" || !flags.Changed("shard"), "shard", "write it as in 2/3, or leave the flag out for all"),
	)
}

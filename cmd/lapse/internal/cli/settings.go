package cli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/decide"
)

const maxShards = 1024

// settings are the flags that decide what may be deleted, as they were typed. A running lapse publishes them.
type settings struct {
	DryRun            bool            `json:"dryRun"`
	Namespaces        []string        `json:"namespaces,omitempty"`
	Resources         []string        `json:"resources,omitempty"`
	ExcludeResources  []string        `json:"excludeResources,omitempty"`
	Shard             string          `json:"shard,omitempty"`
	ProtectSelectors  []string        `json:"protectSelectors,omitempty"`
	ProtectNamespaces []string        `json:"protectNamespaces,omitempty"`
	ProtectResources  []string        `json:"protectResources"`
	ProtectOwners     []string        `json:"protectOwners,omitempty"`
	ProtectMax        string          `json:"protectMax,omitempty"`
	KyvernoConfig     string          `json:"kyvernoConfig"`
	RelabelGrace      metav1.Duration `json:"relabelGrace"`
	MaxDeletes        int64           `json:"maxDeletes,omitempty"`
	MaxDeletesPer     metav1.Duration `json:"maxDeletesPer"`
}

func (s *settings) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&s.DryRun, "dry-run", false, "write audit lines for what would be deleted, and delete nothing")

	flags.StringSliceVar(&s.Namespaces, "namespaces", nil, "delete only these namespaces and the objects in them (default: all)")
	flags.StringSliceVar(&s.Resources, "resources", nil, "delete only these resources, such as jobs.batch,configmaps (default: all that lapse has rights on)")
	flags.StringSliceVar(&s.ExcludeResources, "exclude-resources", nil, "leave these resources alone")
	flags.StringVar(&s.Shard, "shard", "", "take one share of the namespaces, such as 2/3 in the second of three installs (default: all)")

	flags.StringArrayVar(&s.ProtectSelectors, "protect-selector", nil, "label selector that protects as "+decide.ProtectLabel+" does; repeat the flag for more")
	flags.StringSliceVar(&s.ProtectNamespaces, "protect-namespaces", nil, "namespaces to protect, beside kube-system, kube-public, kube-node-lease and $POD_NAMESPACE")
	flags.StringSliceVar(&s.ProtectResources, "protect-resources",
		[]string{"customresourcedefinitions.apiextensions.k8s.io", "nodes", "apiservices.apiregistration.k8s.io", "persistentvolumes"},
		"resources that are never deleted; replaces the default")
	flags.StringSliceVar(&s.ProtectOwners, "protect-owners", nil, "keep objects that have an owner of one of these kinds, such as StatefulSet.apps")
	flags.StringVar(&s.ProtectMax, "protect-max", "", "end a protection that has an end no later than this long after seeing it, as in 30d (default: no cap)")
	flags.StringVar(&s.KyvernoConfig, "kyverno-config", "kyverno/kyverno", "namespace/name of the ConfigMap with Kyverno's resourceFilters, or 0 for none")
	flags.DurationVar(&s.RelabelGrace.Duration, "relabel-grace", time.Minute, "the least wait when a change makes an object overdue; its duration then counts from that change")
	flags.Int64Var(&s.MaxDeletes, "max-deletes", 0, "limits.maxDeletes for the policies that set none (default: no limit)")
	flags.DurationVar(&s.MaxDeletesPer.Duration, "max-deletes-per", time.Hour, "the window of --max-deletes")
}

// fill puts the settings in the configuration of a lapse whose own namespace is home, which may be empty.
func (s *settings) fill(config *engine.Config, home string) error {
	config.DryRun, config.Guards.RelabelGrace = s.DryRun, s.RelabelGrace.Duration
	config.MaxDeletes, config.MaxDeletesPer = s.MaxDeletes, s.MaxDeletesPer.Duration
	if home != "" {
		config.Own, config.Guards.Namespaces = types.NamespacedName{Namespace: home, Name: ownName}, []string{home}
	}
	var kyvernoErr, shardErr, capErr error
	config.Guards.MaxProtection, capErr = parseProtectMax(s.ProtectMax)
	config.KyvernoConfig, kyvernoErr = parseKyvernoConfig(s.KyvernoConfig)
	config.Scope.Shard, shardErr = parseShard(s.Shard)
	return cmp.Or(kyvernoErr, shardErr, capErr,
		parseEach("--namespaces", s.Namespaces, parseNamespace, &config.Scope.Namespaces),
		parseEach("--resources", s.Resources, decide.ParseResourceName, &config.Scope.Resources),
		parseEach("--exclude-resources", s.ExcludeResources, decide.ParseResourceName, &config.Scope.ExcludeResources),
		parseEach("--protect-selector", s.ProtectSelectors, parseSelector, &config.Guards.Selectors),
		parseEach("--protect-namespaces", s.ProtectNamespaces, parseNamespace, &config.Guards.Namespaces),
		parseEach("--protect-resources", s.ProtectResources, decide.ParseResourceName, &config.Guards.Resources),
		parseEach("--protect-owners", s.ProtectOwners, decide.ParseResourceName, &config.Guards.Owners),
	)
}

// podNamespace returns lapse's own namespace, or nothing outside a Pod.
func podNamespace() (string, error) {
	text := os.Getenv("POD_NAMESPACE")
	if strings.TrimSpace(text) == "" {
		return "", nil
	}
	name, err := parseNamespace(text)
	if err != nil {
		return "", fmt.Errorf("POD_NAMESPACE is %q: give the name of lapse's own namespace", text)
	}
	return name, nil
}

func parseProtectMax(text string) (time.Duration, error) {
	span, err := parseSpan("--protect-max", cmp.Or(text, "never"))
	switch {
	case err != nil || span == decide.Forever:
		return 0, err
	case span == 0:
		return 0, fmt.Errorf("--protect-max is %q, which would end protections at once: give a time such as 30d, or never", text)
	default:
		return span, nil
	}
}

func parseKyvernoConfig(text string) (name types.NamespacedName, err error) {
	if text == "0" {
		return name, nil
	}
	name.Namespace, name.Name, _ = strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	if len(validation.IsDNS1123Label(name.Namespace))+len(validation.IsDNS1123Subdomain(name.Name)) > 0 {
		return name, fmt.Errorf("--kyverno-config is %q: write namespace/name, or 0 for none", text)
	}
	return name, nil
}

func parseShard(text string) (decide.Shard, error) {
	if text == "" {
		return decide.Shard{}, nil
	}
	before, after, _ := strings.Cut(text, "/")
	number, numberErr := strconv.ParseUint(strings.TrimSpace(before), 10, 32)
	count, countErr := strconv.ParseUint(strings.TrimSpace(after), 10, 32)
	if numberErr != nil || countErr != nil || number < 1 || number > count || count > maxShards {
		return decide.Shard{}, fmt.Errorf("--shard is %q: write this install's number, from 1, and how many there are, up to %d, as in 2/3", text, maxShards)
	}
	return decide.Shard{Number: uint32(number), Count: uint32(count)}, nil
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

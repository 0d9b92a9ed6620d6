package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

const completionTimeout = 3 * time.Second

// Registering fails only for a flag that is not there.
func (k *kube) addCompletions(command *cobra.Command) {
	_ = command.RegisterFlagCompletionFunc("namespace", func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return startingWith(typed, k.names(command.Context(), "namespaces")), cobra.ShellCompDirectiveNoFileComp
	})
	_ = command.RegisterFlagCompletionFunc("context", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		raw, _ := k.ToRawKubeConfigLoader().RawConfig() // completion has no place for an error
		return startingWith(typed, slices.Sorted(maps.Keys(raw.Contexts))), cobra.ShellCompDirectiveNoFileComp
	})
}

func (k *kube) completeResources(command *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	served, err := k.discover(ctx)
	if err != nil {
		served = decide.WithReleases(offline.Resources(nil))
	}
	for _, resource := range served {
		names = append(names, resource.String())
	}
	return startingWith(typed, names), cobra.ShellCompDirectiveNoFileComp
}

func (k *kube) completeObjects(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		return startingWith(typed, k.names(command.Context(), args[0])), cobra.ShellCompDirectiveNoFileComp
	}
	kind, _, hasKind := strings.Cut(typed, "/")
	if !hasKind {
		names, directive := k.completeResources(command, args, typed)
		for i := range names {
			names[i] += "/"
		}
		return names, directive | cobra.ShellCompDirectiveNoSpace
	}
	names := k.names(command.Context(), kind)
	for i := range names {
		names[i] = kind + "/" + names[i]
	}
	return startingWith(typed, names), cobra.ShellCompDirectiveNoFileComp
}

// names returns those of the first objects of a resource, and nothing on any failure.
func (k *kube) names(ctx context.Context, kind string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	resource, resourceErr := k.resolve(ctx, kind)
	config, configErr := k.rest()
	namespace, namespaceErr := k.namespace()
	if resourceErr != nil || configErr != nil || namespaceErr != nil {
		return nil
	} else if !resource.Namespaced {
		namespace = ""
	}
	options, nameOf := metav1.ListOptions{Limit: 5000}, (*metav1.ObjectMeta).GetName
	if resource.IsReleases() {
		options.LabelSelector, nameOf = helm.Selector, func(record *metav1.ObjectMeta) string { return record.Labels["name"] }
	}
	if client, err := metadata.NewForConfig(config); err == nil {
		if list, err := client.Resource(resource.Stored().GroupVersionResource).Namespace(namespace).List(ctx, options); err == nil {
			for _, item := range list.Items {
				names = append(names, decide.Printable(nameOf(&item.ObjectMeta)))
			}
		}
	}
	return slices.Compact(names)
}

func startingWith(typed string, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
}

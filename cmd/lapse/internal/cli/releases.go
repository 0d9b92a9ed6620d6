package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/metadata"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/edit"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/decide"
)

func releaseResource() *decide.Resource {
	all := decide.WithReleases(offline.Resources(nil))
	return all[slices.IndexFunc(all, (*decide.Resource).IsReleases)]
}

// namesReleases asks the cluster only about a name that could be that of Helm's releases.
func (k *kube) namesReleases(ctx context.Context, kind string) bool {
	if name, err := decide.ParseResourceName(kind); err != nil || !decide.MayMeanReleases(kind) {
		return err == nil && name.Names(releaseResource())
	}
	resource, _ := k.resolve(ctx, kind) // kubectl's builder reports an ambiguous name
	return resource.IsReleases()
}

// targets reads the objects and releases that the arguments and the selector name.
func (k *kube) targets(ctx context.Context, args []string) (targets []edit.Target, err error) {
	others, names, named := k.takeReleases(ctx, args)
	if !named || len(others) > 0 {
		infos, err := k.objects(others)
		if err != nil && (!named || !errors.Is(err, errNoMatch)) {
			return nil, err
		}
		for _, info := range infos {
			targets = append(targets, edit.Object(info))
		}
	}
	if !named {
		return targets, nil
	}
	releases, err := k.releases(ctx, names)
	if targets = append(targets, releases...); err == nil && len(targets) == 0 {
		err = fmt.Errorf("%w %q", errNoMatch, k.selector)
	}
	return targets, err
}

// takeReleases parts the arguments, which are KIND/NAME... or KIND,... NAME....
func (k *kube) takeReleases(ctx context.Context, args []string) (others, names []string, named bool) {
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		kinds := splitKinds(args[:1])
		rest := slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return k.namesReleases(ctx, kind) })
		if len(rest) == len(kinds) {
			return args, nil, false
		} else if len(rest) > 0 {
			others = append([]string{strings.Join(rest, ",")}, args[1:]...)
		}
		return others, args[1:], true
	}
	for _, arg := range args {
		if kind, name, _ := strings.Cut(arg, "/"); k.namesReleases(ctx, kind) {
			names = append(names, name)
		} else {
			others = append(others, arg)
		}
	}
	return others, names, names != nil
}

func (k *kube) releases(ctx context.Context, names []string) (targets []edit.Target, err error) {
	namespace, namespaceErr := k.namespace()
	selector, selectorErr := k.labelSelector()
	config, err := k.rest()
	if err := errors.Join(namespaceErr, selectorErr, err); err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	releases := edit.Releases{Client: client, Now: k.now}
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0 && k.selector != "":
		return releases.Selected(ctx, namespace, selector)
	case len(names) == 0 || k.selector != "" || k.allNamespaces || slices.Contains(names, ""):
		return nil, errors.New("name a release as release/NAME with its -n, or some as releases -l SELECTOR")
	}
	for _, name := range names {
		target, err := releases.Named(ctx, namespace, name)
		if err != nil {
			return nil, fmt.Errorf("%w%s", err, inNamespace(releaseResource(), namespace))
		}
		targets = append(targets, target)
	}
	return targets, nil
}

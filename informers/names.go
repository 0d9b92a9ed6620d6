package informers

import (
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

// checkNames holds the resource names in the configuration against the cluster, since a misspelt protection protects
// nothing. A name is a mistake if its group is served without it. A group that is absent may yet be installed.
func (c *Cluster) checkNames(served *access.Catalog) error {
	namesKind := func(name decide.ResourceName, resource *decide.Resource) bool {
		return name.NamesKind(schema.GroupKind{Group: resource.Group, Kind: resource.Kind})
	}
	for _, setting := range []struct {
		flag    string
		names   decide.ResourceNames
		matches func(decide.ResourceName, *decide.Resource) bool
	}{
		{"--resources", c.config.Scope.Resources, decide.ResourceName.Names},
		{"--exclude-resources", c.config.Scope.ExcludeResources, decide.ResourceName.Names},
		{"--protect-resources", c.config.Guards.Resources, decide.ResourceName.Names},
		{"--protect-owners", c.config.Guards.Owners, namesKind},
	} {
		for _, name := range setting.names {
			var found, groupServed bool
			for _, resource := range served.Resources {
				found = found || setting.matches(name, resource)
				groupServed = groupServed || name.AllowsGroup(resource.Group) && !served.FailedGroups[resource.Group]
			}
			switch {
			case found:
			case groupServed:
				return fmt.Errorf("%s: the cluster serves no %q: take the NAME or KIND from \"kubectl api-resources\"; "+
					"a resource that is not installed yet needs its group, as in widgets.example.com", setting.flag, name)
			default:
				c.config.Log.Warn("a flag names an API group that the cluster does not serve now: check the spelling",
					slog.String("flag", setting.flag), slog.String("name", name.String()))
			}
		}
	}
	return nil
}

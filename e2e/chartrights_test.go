package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// sceneWithChartRights is parallelScene with the cluster-wide rights that the chart grants under the values.
// It installs nothing, so the chart's admission policies are not in force.
func sceneWithChartRights(t *testing.T, values string) *scene {
	t.Helper()
	needs(t, "helm")
	t.Parallel()
	s := newBareScene(t)
	sh := s.newShell()
	rendered := sh.must("helm template lapse " + chart + " -n lapse -f " + sh.write("values.yaml", values))
	var roles []rbacv1.ClusterRole
	var bound []string
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var binding rbacv1.ClusterRoleBinding
		require.NoError(t, yaml.Unmarshal([]byte(document), &binding))
		switch binding.Kind {
		case "ClusterRole":
			var role rbacv1.ClusterRole
			require.NoError(t, yaml.Unmarshal([]byte(document), &role))
			roles = append(roles, role)
		case "ClusterRoleBinding":
			if slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return subject.Kind == rbacv1.ServiceAccountKind }) {
				bound = append(bound, binding.RoleRef.Name)
			}
		}
	}
	merged := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: unique("chart")}}
	for _, role := range roles {
		if slices.Contains(bound, role.Name) || role.Labels["lapse.dev/aggregate-to-controller"] == "true" {
			merged.Rules = append(merged.Rules, role.Rules...)
		}
	}
	require.NoError(t, cluster.Client.Create(t.Context(), merged))
	require.NoError(t, cluster.Client.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: merged.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: merged.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: accounts, Name: s.namespace}},
	}))
	require.NoError(t, cluster.AwaitRight(t.Context(), accounts, s.namespace, authorizationv1.ResourceAttributes{Verb: "watch", Resource: "namespaces"}))
	return s
}

// expiringClaims is the chart's value that lets claims expire.
const expiringClaims = `extraRules: [{apiGroups: [""], resources: [persistentvolumeclaims], verbs: [` + deleting + `]}]`

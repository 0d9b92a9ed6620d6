package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	day = 24 * time.Hour
	// sharedPresets are the values of a cluster that teams share.
	sharedPresets = `presets: {namespaces: true, configMaps: true, podsAndJobs: true, helmReleases: true}`
)

// startShared installs the chart with the values, which have no braces, and runs lapse until it answers users.
func (r helmRelease) startShared(values string) {
	r.Helper()
	r.set("{" + values + "}")
	r.restart("namespacerenewals")
	r.awaitWebhook()
}

// as has the terminal act as that user, in the namespace.
func (t terminal) as(namespace, user string, groups ...string) terminal {
	t.Helper()
	path := filepath.Join(t.home, "kubeconfig")
	config, err := clientcmd.LoadFromFile(path)
	require.NoError(t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.AuthInfos[current.AuthInfo].Impersonate, config.AuthInfos[current.AuthInfo].ImpersonateGroups = user, groups
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return t
}

// member gives a new user that role in the namespace and nothing else, and returns their terminal there.
func (r helmRelease) member(role, namespace string) terminal {
	r.Helper()
	name := unique(role)
	r.user.must(fmt.Sprintf("kubectl -n %s create rolebinding %s --clusterrole %s --user %[2]s", namespace, name, role))
	user := r.terminal().as(namespace, name)
	r.until(name+" is answered", func() bool {
		output, err := user.try("kubectl auth whoami; lapse plan")
		return err == nil && strings.Contains(output, name) && !strings.Contains(output, "no answer")
	})
	return user
}

func explain(user terminal, object string) explanation {
	user.Helper()
	return decode[explanation](user, "lapse explain -o json "+object)
}

// requireGoesIn checks that the user is told of a deadline that far ahead, to the minute.
func requireGoesIn(user terminal, object string, wait time.Duration) explanation {
	user.Helper()
	told := explain(user, object)
	require.True(user, told.Deletes, "%s: %+v", object, told)
	require.WithinDuration(user, time.Now().Add(wait), told.Deadline, time.Minute, object)
	return told
}

// ask creates a review by hand, and returns all that is printed.
func ask(user terminal, namespace, spec string) string {
	user.Helper()
	output, _ := user.try("kubectl create --dry-run=server -o jsonpath={.status} -f " + user.write(unique("review"), manifest(policyVersion, "ExpiryReview", "mine",
		"spec: "+spec, "namespace: "+namespace, "labels: {lapse.dev/install: lapse}")))
	return output
}

// namespacePolicy gives the Namespace of that name the expiry, and waits until that is in force.
func (r helmRelease) namespacePolicy(name, expire string) {
	r.Helper()
	r.awaitReason(r.apply(manifest(policyVersion, "ClusterExpiryPolicy", "of-"+name, spec("match: {resources: [namespaces], names: ["+name+"]}", "expire: "+expire))), "Active")
}

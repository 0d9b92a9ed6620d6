package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheRecipesForTeamsWorkAsWritten(t *testing.T) {
	r := newHelmRelease(t)
	page, err := os.ReadFile("../docs/teams.md")
	require.NoError(t, err)
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	archive := t.TempDir()
	r.startShared(fmt.Sprintf("extraArgs: [--archive=%s]", archive))
	users := map[string]terminal{"the administrator": r.terminal("ARCHIVE="+archive, "SHOP_WEBHOOK="+r.receiver(http.StatusOK).url), "a developer": r.terminal().as("default", "developer", "shop")}
	users["the administrator"].must("cd; ln -s " + checkout + "/deploy .")

	var output string
	blocks := regexp.MustCompile("(?s)```sh\n# as (.*?)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, blocks, strings.Count(string(page), "```sh"))
	for _, block := range blocks {
		if block[1] == "a developer" {
			r.awaitOutput(users[block[1]].shell, `lapse explain namespace/pr-41 | grep -c 'no answer' || true`, "0")
		}
		if output += users[block[1]].must("cd\n" + block[2]); strings.Contains(block[2], "helm upgrade lapse") {
			r.restart("delete")
			r.awaitWebhook()
		}
	}
	for _, want := range []string{
		`it goes in 3d with its Namespace`, `namespaces/pr-41 goes in 5d`, "\\| in 5d \\| \\S+ \\| `configmaps/settings` \\|", "`team=shop`: 1 to delete within 7d",
		`configmaps/settings is protected until`, `configmaps/synced goes in 2d`, `Expired: lapse deleted it at`, `configmaps/orders restored`,
	} {
		assert.Regexp(t, want, output)
	}
	requireGoesIn(users["a developer"], "cm/synced -n pr-41", 2*day)
	requireGoesIn(users["a developer"], "cm/orders -n pr-41", 5*day)
}

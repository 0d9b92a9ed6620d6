package sizing

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/scenario"
)

const policies = `apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata: {name: old}
spec: {match: {resources: [jobs]}, expire: {after: 1h}}
`

func measured() *report.Report {
	r := report.New(1)
	for subject, peaks := range map[string]map[int]float64{scenario.Labels: {0: 50, 1000: 60, 2000: 100}, scenario.ExpiryBodies: {1000: 80, 2000: 200}} {
		for objects, peak := range peaks {
			r.Add(report.Series{Scenario: scenario.ColdStart, Subject: subject, Objects: objects}, report.PeakResident, "MB", peak)
		}
	}
	r.Add(report.Series{Scenario: "lone", Subject: report.Lapse}, "median lateness", "ms", 30)
	r.Add(report.Series{Scenario: "burst", Subject: report.Lapse, Objects: 1000}, "greatest lateness", "ms", 2000)
	return r
}

func TestMemoryFollowsTheNearestMeasuredSizesAndTheDearestSetting(t *testing.T) {
	for objects, want := range map[int]float64{0: 50, 500: 55, 1500: 80, 4000: 180} {
		advice, err := Recommend(measured(), Load{Objects: objects})
		require.NoError(t, err)
		assert.InDelta(t, want, advice.PeakMegabytes, 0, objects)
		assert.GreaterOrEqual(t, float64(advice.LimitMi)*mebibyte, 2*want)
	}
	load := Load{Objects: 1500}
	require.NoError(t, load.AddPolicies("-", strings.NewReader(policies+"---\n{apiVersion: lapse.dev/v1alpha1, kind: ExpiryPolicey}")))
	advice, err := Recommend(measured(), load)
	require.NoError(t, err)
	assert.InDelta(t, 140, advice.PeakMegabytes, 0)
	assert.Contains(t, advice.String(), "ExpiryPolicey")

	_, err = Recommend(report.New(1), load)
	require.ErrorContains(t, err, "lack two sizes")
}

func TestThePaceGrowsWithTheLoadAndSaysWhenTheServerCannotKeepUp(t *testing.T) {
	quiet, err := Recommend(measured(), Load{DeletesPerSecond: 1})
	require.NoError(t, err)
	assert.Contains(t, quiet.String(), "--delete-rate=200, --delete-burst=1000, --workers=32")
	assert.NotContains(t, quiet.String(), "took only")
	busy, err := Recommend(measured(), Load{DeletesPerSecond: 500})
	require.NoError(t, err)
	assert.Contains(t, busy.String(), "--delete-rate=1000, --delete-burst=5000, --workers=80")
	assert.Contains(t, busy.String(), "took only 500 deletions a second")
}

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(policies)
	require.NoError(t, err)
	for _, text := range []string{
		strings.ReplaceAll("{apiVersion: v1, kind: Secret}\n---\n"+policies, "\n", "\r"),
		wide, "\uFEFF" + strings.ReplaceAll(policies, "\n", "\r\n"), "---\n# none\n---\n" + policies + "---\n{apiVersion: v1, kind: ConfigMap}\n---\n",
		"apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(policies, "\n", "\n  "),
	} {
		var load Load
		require.NoError(t, load.AddPolicies("-", strings.NewReader(text)), text)
		assert.Equal(t, 1, load.policies, text)
	}
	for text, want := range map[string]string{
		"": "no policy", "a: [": "not valid YAML", policies + "---\nspec: {}": fmt.Sprintf("-:%d: it lacks apiVersion", strings.Count(policies, "\n")+2),
		strings.Replace(policies, "1h", "1y", 1): `the policy "old": expire.after`, strings.Repeat("#", 16<<20+1): "larger than",
	} {
		require.ErrorContains(t, new(Load).AddPolicies("-", strings.NewReader(text)), want)
	}
}

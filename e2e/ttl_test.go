package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func (t terminal) deadline(name string) time.Time {
	t.Helper()
	return decode[explanation](t, "lapse explain -o json "+name).Deadline
}

func TestATTLSetByTheCommandCountsFromNow(t *testing.T) {
	s := parallelScene(t, "configmaps")
	old, brief := s.yesterdaysConfigMap("old"), s.yesterdaysConfigMap("brief")
	s.start("--relabel-grace=0")
	user, before := s.terminal(), time.Now()
	output := user.must("lapse ttl cm/old 2h")
	deadline := user.deadline("cm/old")
	assert.WithinRange(t, deadline, before.Add(2*time.Hour), time.Now().Add(2*time.Hour+time.Second))
	assert.Contains(t, output, "configmaps/old goes in 2h, at "+deadline.Format(time.RFC3339)+", by ttl-label")
	user.must("lapse ttl cm brief 1s")
	s.requireDeleted(brief)
	s.requirePresent(old)

	user.must("lapse ttl cm/old --extend 1d")
	assert.Equal(t, deadline.Add(24*time.Hour), user.deadline("cm/old"))
	user.must("lapse ttl cm/old 2130-01-02T18:00:00+01:00; lapse ttl cm/old --extend 1w; lapse ttl cm/old 0 --dry-run")
	assert.Equal(t, "2130-01-09T170000Z", s.current(old).GetLabels()[decide.TTLLabel])
	assert.Contains(t, user.must("lapse ttl cm/old NEVER"), "is kept as Protected")
	assert.Contains(t, user.refused("lapse ttl cm/old --extend 1d"), "no TTL label with a deadline")
	assert.Contains(t, user.must("lapse ttl cm/old --remove"), "has no deadline")
	for arguments, want := range map[string]string{
		"cm/old 30": "has no unit", "cm/old 2020-01-02": "has passed", "cm/old '2030-01-02 18:00'": "needs its seconds and its zone", "cm/old": "name an object and its TTL",
		"cm 2h": "KIND -l SELECTOR", "cm/none 2h": "not found", "cm/old --extend 1M": "minutes or months", "cm -l a=b 2h": "no object matches", "cm/old 0 --dry-run=maybe": "--dry-run",
	} {
		assert.Contains(t, user.refused("lapse ttl "+arguments), want)
	}
	assert.Empty(t, s.current(old).GetLabels())
}

func TestExtendingAnOverdueTTLCountsFromNow(t *testing.T) {
	s := parallelScene(t)
	s.yesterdaysConfigMap("duration", ttl("1h"))
	s.configMap("date", ttl("2020-01-02"))
	user := s.terminal()
	user.must("lapse ttl cm/duration cm/date --extend 2h")
	for _, name := range []string{"cm/duration", "cm/date"} {
		assert.WithinDuration(t, time.Now().Add(2*time.Hour), user.deadline(name), 5*time.Minute, name)
	}
}

func TestAnAppThatIsRedeployedHourlyOutlivesItsTTLAcrossRestarts(t *testing.T) {
	s := parallelScene(t, "configmaps")
	app := s.yesterdaysConfigMap("app", ttl("25h"))
	user := s.terminal()
	for range 2 {
		user.must("lapse ttl cm/app 2h") // from its creation, that would be long over
		s.start("--relabel-grace=0")
		s.passTime(1)
		s.requirePresent(app)
		s.lapse.Kill()
	}
	user.must("lapse ttl cm/app 3s")
	deadline := user.deadline("cm/app")
	s.start()
	assert.Equal(t, deadline, s.awaitAudit(app, "deleted", "Expired").Deadline)
}

func TestTTLFailsIfAPolicyComesFirstAndNeverExposesAnObjectToOne(t *testing.T) {
	s := policyScene(t)
	s.policy("hour", doomedConfigMaps, "expire: {after: 1h}")
	matched, shielded := s.yesterdaysConfigMap("matched", doomed), s.configMap("shielded", "labels: {class: doomed, cleanup.kyverno.io/ttl: never}")
	user := s.terminal()
	assert.Contains(t, user.must("lapse ttl cm/matched 30m"), "by ttl-label", "the renewal moves the policy's deadline too")
	output := user.refused("lapse ttl cm/matched 2d")
	assert.Regexp(t, `goes in 1h, at \S+, by ExpiryPolicy/`+s.namespace+"/hour", output)
	assert.Contains(t, output, "/hour deletes it before")
	assert.Equal(t, "2d", s.current(matched).GetLabels()[decide.TTLLabel])
	assert.Contains(t, user.refused("lapse ttl cm/shielded 2d"), "it is left as it is")
	assert.Equal(t, "never", s.current(shielded).GetLabels()[decide.TTLLabel])
}

func TestTTLGoesByTheAPIServersClock(t *testing.T) {
	s := parallelScene(t)
	s.grant("get,patch", "configmaps")
	o := s.configMap("scratch")
	s.throughProxy().inject(everything, dated(3*time.Hour))
	s.terminalAs(s.credentials).must("lapse ttl cm/scratch 2h")
	renewed, err := time.Parse(time.RFC3339, s.current(o).GetAnnotations()[decide.RenewedAtAnnotation])
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(3*time.Hour), renewed, 5*time.Minute)
}

func TestProtectKeepsAnObjectUntilUnprotect(t *testing.T) {
	s := parallelScene(t, "configmaps")
	first, second := s.configMap("first", expired), s.configMap("second", expired, annotation(decide.ProtectLabel, "true"))
	user := s.terminal()
	assert.Equal(t, "configmaps/first is protected\nconfigmaps/second is protected\n", user.must("lapse protect cm -l "+decide.TTLLabel))
	s.start()
	s.requireKept(first, "Protected")
	assert.Regexp(t, `configmaps/first goes now, .* \(dry run\)`, user.must("lapse unprotect cm/first --dry-run"))
	user.must("lapse unprotect cm/second")
	s.requireDeleted(second)
	s.requirePresent(first)
}

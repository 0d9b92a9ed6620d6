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
	assert.Regexp(t, `configmaps/old goes in \w+, at `+deadline.Format(time.RFC3339)+", by ttl-label", output)
	user.must("lapse ttl cm brief 1s")
	s.requireDeleted(brief)
	s.requirePresent(old)

	user.must("lapse ttl cm/old --extend 1d")
	assert.Equal(t, deadline.Add(24*time.Hour), user.deadline("cm/old"))
	user.must("lapse ttl cm/old 2130-01-02T18:00:00+01:00; lapse ttl cm/old --extend 1w; lapse ttl cm/old 0 --dry-run")
	assert.Equal(t, "2130-01-09T170000Z", s.current(old).GetLabels()[decide.TTLLabel])
	assert.Contains(t, user.must("lapse ttl cm/old NEVER"), "is kept as Protected")
	assert.Contains(t, user.refused("lapse ttl cm/old --extend 1d"), "no TTL label, and no deadline under a policy")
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
	before := time.Now()
	user.must("lapse ttl cm/duration cm/date --extend 2h")
	for _, name := range []string{"cm/duration", "cm/date"} {
		assert.WithinRange(t, user.deadline(name), before.Add(2*time.Hour-time.Minute), time.Now().Add(2*time.Hour+time.Second), name)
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
	s.patch(matched, ttl("2h"))
	before := []object{s.current(matched), shielded, s.configMap("plain", ttl("1h"))}
	for _, arguments := range []string{"cm/matched 2d", "cm/matched 2130-01-02", "cm/shielded 2d", "cm/plain cm/matched 1d"} {
		assert.Contains(t, user.refused("lapse ttl "+arguments), "it is left as it is, since ExpiryPolicy/"+s.namespace+"/hour deletes it before")
		for _, o := range before {
			assert.Equal(t, o.Object, s.current(o).Object, arguments)
		}
	}
}

func TestTTLAndUnprotectChangeAllTheirObjectsOrNoneAndProtectAllItCan(t *testing.T) {
	s := parallelScene(t)
	s.grantIn(s.namespace, "get,patch", "configmaps")
	s.grantIn(s.namespace, "get", "secrets")
	guarded, plain := s.configMap("guarded", protected), s.configMap("plain")
	s.secret("read-only", protected)
	user := s.terminalAs(s.credentials)
	for _, command := range []string{"ttl cm/guarded secret/read-only 1h", "unprotect cm/guarded secret/read-only"} {
		assert.Regexp(t, "(?s)secrets/read-only: .*forbidden.*none of the 2 objects was changed", user.refused("lapse "+command))
		assert.Equal(t, guarded.Object, s.current(guarded).Object, command)
	}
	user.refused("lapse protect secret/read-only cm/plain")
	assert.Contains(t, s.current(plain).GetLabels(), decide.ProtectLabel)
}

func TestTTLGoesByTheAPIServersClock(t *testing.T) {
	s := parallelScene(t)
	s.grant("get,patch", "configmaps")
	s.grant("list", "*.*")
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

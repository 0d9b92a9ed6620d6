package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/decide"
)

type explanation struct {
	verdict
	Gone                     bool
	Rules                    []struct{ Rule, Reason string }
	Guards                   []guardFinding
	Events                   []struct{ Reason string }
	Mistakes, Changes, Notes []string
}

type guardFinding struct {
	Guard string
	Keeps bool
}

func TestExplainPointsOutATTLInTheAnnotations(t *testing.T) {
	s := parallelScene(t)
	s.configMap("mistaken", annotation(decide.TTLLabel, "2h"), "labels: {lapse.dev/Protect: x}")
	user := s.terminal()
	assert.Contains(t, user.must("lapse explain cm/mistaken"), "cleanup.kyverno.io/ttl is an annotation here, where it has no effect: make it a label")
	e := decode[explanation](user, "lapse explain ConfigMap mistaken -o json")
	assert.Equal(t, "NotMatched", e.Reason)
	assert.Len(t, e.Mistakes, 2)
}

func TestExplainGivesEveryRuleAndGuardByTheRunningControllersSettings(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.grant("list,watch", "secrets")
	home := s.withHome()
	own := s.ownConfigMap(home)
	s.policy("day", doomedConfigMaps, "expire: {after: 1d}")
	s.policy("held", doomedConfigMaps, atOnce, condition("false"))
	s.policy("jobs", "match: {resources: [jobs]}", atOnce)
	both := s.configMap("both", "labels: {class: doomed, cleanup.kyverno.io/ttl: 2d}")
	selected, forbidden := s.configMap("selected", `labels: {cleanup.kyverno.io/ttl: "0", keep: "true"}`), s.secret("forbidden", expired)
	s.job("unreachable")
	s.start("--protect-selector=keep=true")
	user, published := s.terminal(), s.awaitSettings(home)
	explain := func(name string) explanation {
		return decode[explanation](user, "lapse explain -o json "+name+published)
	}

	e := explain("cm/both")
	assert.Equal(t, verdict{
		Resource: "configmaps", Namespace: s.namespace, Name: "both", UID: string(both.GetUID()), Reason: "NotYetDue", Deletes: true,
		Rule: "ExpiryPolicy/" + s.namespace + "/day", Deadline: both.GetCreationTimestamp().Add(24 * time.Hour).UTC(),
	}, e.verdict)
	var reasons []string
	for _, rule := range e.Rules {
		reasons = append(reasons, rule.Reason)
	}
	assert.Equal(t, []string{"NotYetDue", "NotYetDue", "ConditionFalse", "NotMatched"}, reasons)
	assert.Contains(t, e.Guards, guardFinding{"ProtectedDependent", false})

	s.awaitEvent(selected, "Protected")
	e = explain("cm/selected")
	assert.Equal(t, s.requireKept(selected, "Protected").Detail, e.Detail)
	assert.Contains(t, e.Guards, guardFinding{"Protected", true})
	assert.Equal(t, "Protected", e.Events[0].Reason)
	assert.Equal(t, "Expired", decode[explanation](user, "lapse explain -o json cm/selected").Reason, "the defaults know no selector")

	e = explain("secret/forbidden")
	assert.Equal(t, s.requireKept(forbidden, "Forbidden").Reason, e.Reason)
	assert.Contains(t, e.Detail, "delete secrets")
	assert.Contains(t, e.Changes[0], "lapse rbac secrets")
	e = explain("job/unreachable")
	assert.Equal(t, "Forbidden", e.Reason)
	assert.Contains(t, e.Detail, "lapse cannot get, list, watch or delete jobs.batch")

	s.patch(own, annotation(decide.PausedAnnotation, "true"))
	assert.Equal(t, "Paused", explain("cm/both").Reason)
	assert.Contains(t, user.must("lapse plan"+published), "the emergency stop is on")
	assert.Contains(t, user.refused("lapse explain cm/none"), `"none" not found in the namespace `+s.namespace)
	assert.Contains(t, user.refused("lapse explain cm"), "KIND/NAME")
}

func TestExplainSaysWhatTheCascadeGuardCannotSee(t *testing.T) {
	s := parallelScene(t, "namespaces", "configmaps")
	home, preview := s.withHome(), s.otherNamespace(ttl("1h"))
	s.secret("unseen", protected, in(preview))
	s.start()
	user, command := s.terminal(), "lapse explain -o json ns/"+preview.GetName()+s.awaitSettings(home)
	e := decode[explanation](user, command)
	assert.Equal(t, "NotYetDue", e.Reason)
	assert.Regexp(t, "lapse may not list these resources.* secrets", strings.Join(e.Notes, "\n"))
	s.configMap("seen", protected, in(preview))
	assert.Equal(t, "ProtectedDependent", decode[explanation](user, command).Reason)
}

func TestWhatUsersWroteCannotSteerTheTerminal(t *testing.T) {
	s := parallelScene(t)
	s.apply(manifest("rbac.authorization.k8s.io/v1", "Role", `"red\e[31m\nline"`, "", ttl("1h")))
	user := s.terminal()
	for _, script := range []string{"lapse plan", "lapse plan -o json", "lapse protect roles -l " + decide.TTLLabel, `lapse explain "role/$(printf 'red\033[31m\nline')"`} {
		output := user.must(script)
		assert.NotContains(t, output, "\x1b", script)
		assert.Contains(t, output, `[31m\nline`, script)
	}
}

package e2e

import (
	"fmt"

	"github.com/kube-lapse/lapse/decide"
)

// Stock is the ConfigMaps, Secrets and claims that expire once unused, and holders are what uses them. The names of
// stock recur in each kind and namespace, so that a use of one object must not keep its namesakes.
const (
	modelUnusedPolicy = "unused"
	modelStockClass   = "stock"
	modelStockNames   = 8 // for each kind and namespace
	modelHolderNames  = 3 // likewise
)

// addUnusedPolicy gives the ith lasting namespace its policy.
func (m *model) addUnusedPolicy(i int, namespace string) {
	m.create(modelPolicies, namespace, modelUnusedPolicy, spec(
		"match: {resources: [configmaps, secrets, persistentvolumeclaims], selector: {matchLabels: {class: "+modelStockClass+"}}}",
		fmt.Sprintf("expire: {from: Unused, after: %s}", []string{"2s", "2s", "3s", "2s"}[i%4])))
}

func (m *model) anyStock(namespace string) oracleName {
	return oracleName{pick(m.random, modelStockKinds...), namespace, fmt.Sprint("stock-", m.random.IntN(modelStockNames))}
}

func (m *model) holderName() string { return fmt.Sprint("holder-", m.random.IntN(modelHolderNames)) }

func (m *model) changeStock(namespace string) {
	stock := m.anyStock(namespace)
	switch existing, roll := m.oracle.find(stock.kind, namespace, stock.name), m.random.IntN(100); {
	case existing == nil || roll < 15:
		m.remove(existing)
		m.create(stock.kind, namespace, stock.name, "", "labels: {class: "+modelStockClass+"}")
		if m.oneIn(2) { // by chance alone, a slow run would have little stock in use
			m.beginUse(stock)
		}
	case roll < 25:
		m.change(existing, modelOwners(m.oracle.find(pick(m.random, modelWidgets, modelDeployments), namespace, m.holderName())))
	case roll < 35:
		m.change(existing, protected)
	case roll < 45:
		m.change(existing, annotation(decide.RenewedAtAnnotation, ago(0)))
	default:
		m.change(existing, unprotected+", "+modelOwners())
	}
}

func (m *model) anyHolderKind() *modelKind {
	return pick(m.random, modelPods, modelPods, modelDeployments, modelCronJobs, modelWidgets, modelWidgets)
}

func (m *model) changeHolder(namespace string) {
	switch existing := m.oracle.find(m.anyHolderKind(), namespace, m.holderName()); {
	case existing == nil || m.oneIn(3):
		m.beginUse(m.anyStock(namespace))
	case existing.kind == modelPods && m.oneIn(2): // it keeps its use in any phase
		m.patch(modelPods, namespace, existing.name, "status: {phase: "+pick(m.random, "Succeeded", "Failed")+"}", "status")
	default:
		m.remove(existing)
	}
}

// beginUse has some holder use the stock, in place of what it used before.
func (m *model) beginUse(stock oracleName) {
	kind, namespace, name := m.anyHolderKind(), stock.namespace, m.holderName()
	if kind == modelWidgets && m.oneIn(3) {
		namespace = pick(m.random, m.namespaces...)
	}
	use, existing := m.useOf(stock, kind, namespace), m.oracle.find(kind, namespace, name)
	if existing != nil && kind != modelPods { // a Pod's references cannot change
		m.patch(kind, namespace, name, use)
		return
	}
	m.remove(existing)
	if created := m.create(kind, namespace, name, use); m.oneIn(5) {
		m.remove(created) // a use so brief that only its events show it
	}
}

// useOf returns a spec that names the stock, for a holder of that kind and namespace.
func (m *model) useOf(stock oracleName, kind *modelKind, namespace string) string {
	if kind == modelWidgets {
		if namespace != stock.namespace {
			stock.name = stock.namespace + "/" + stock.name
		}
		return "spec: {inputs: [{from: " + stock.name + "}]}"
	}
	var container, volume string
	switch roll := m.random.IntN(4); {
	case roll == 0:
		container = fmt.Sprintf(pick(m.random, "args: [--input=%s]", "env: [{name: INPUT, value: %s}]"), stock.name)
	case stock.kind == modelClaims:
		volume = "{name: input, persistentVolumeClaim: {claimName: " + stock.name + "}}"
	case stock.kind == modelSecrets && roll == 1:
		container = "envFrom: [{secretRef: {name: " + stock.name + "}}]"
	case stock.kind == modelSecrets:
		volume = "{name: input, secret: {secretName: " + stock.name + "}}"
	case roll == 1:
		container = "envFrom: [{configMapRef: {name: " + stock.name + "}}]"
	default:
		volume = "{name: input, configMap: {name: " + stock.name + "}}"
	}
	return modelWorkloadSpec(kind.kind, fmt.Sprintf("containers: [{name: main, image: none, %s}], volumes: [%s]", container, volume))
}

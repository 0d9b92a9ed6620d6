package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
)

// The model changes two populations. Loose objects share few names and change every few seconds, so that changes race
// with deletions. Families are built on purpose and change seldom, so that their holds outlast the stated lag and meet faults.
// Stock, its holders and runs live beside them, under policies of their own.
const (
	modelNamespaces = 4
	modelNames      = 30 // of loose objects, for each kind and namespace; ConfigMaps have three times as many
	modelFamilies   = 130
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

// sometimes returns the metadata one time in n, and otherwise none.
func (m *model) sometimes(n int, metadata ...string) string {
	if m.oneIn(n) {
		return pick(m.random, metadata...)
	}
	return ""
}

func (m *model) step() {
	// The first namespace is always protected. Little can happen there, so it gets half as many changes.
	namespace := m.namespaces[(1+m.random.IntN(2*modelNamespaces-1))/2]
	switch roll := m.random.IntN(1000); {
	case roll < 3:
		m.patch(modelNamespaceKind, "", pick(m.random, m.namespaces[1:]...), fmt.Sprintf(`metadata: {labels: {lapse.dev/protect: "%t"}}`, m.oneIn(3)))
	case roll < 6:
		m.patch(modelPolicies, namespace, "model", fmt.Sprintf("spec: {expire: {after: %s}, suspend: %t}", pick(m.random, "0s", "2s", "1h"), m.oneIn(4)))
	case roll < 76:
		m.replaceFamily(namespace)
	case roll < 166:
		m.changeFamily()
	case roll < 236:
		m.changeStock(namespace)
	case roll < 286:
		m.changeHolder(namespace)
	case roll < 386:
		m.changeRun(namespace)
	default:
		m.changeLooseObject(namespace)
	}
}

func (m *model) anyTTL() string {
	return pick(m.random, "0", "1s", "2s", "4s", "1h", "1h", "1h", "never", "30", instant(time.Now().Add(2*time.Second)))
}

func (m *model) anyChange() string {
	return pick(m.random, ttl(m.anyTTL()), ttl(m.anyTTL()), ttl(m.anyTTL()), unlabelled, protected, unprotected, unprotected, doomed, "labels: {class: null}",
		annotation(decide.RenewedAtAnnotation, ago(0)),
		pick(m.random, annotation(decide.RenewedAtAnnotation, ago(5*time.Second)), "annotations: {"+decide.RenewedAtAnnotation+": null}"),
		pick(m.random, annotation(decide.PropagationAnnotation, "Orphan"), "annotations: {"+decide.PropagationAnnotation+": null}"))
}

func (m *model) anyPropagation() string {
	return m.sometimes(3, annotation(decide.PropagationAnnotation, "Orphan"), annotation(decide.PropagationAnnotation, "Orphan"),
		annotation(decide.PropagationAnnotation, "Foreground"), "finalizers: [orphan]", "finalizers: [foregroundDeletion]")
}

func (m *model) looseName() (*modelKind, string) {
	if m.oneIn(2) {
		return modelConfigMaps, numbered(m.random.IntN(3 * modelNames))
	}
	return pick(m.random, modelSecrets, modelWidgets), numbered(m.random.IntN(modelNames))
}

// looseOwner is nil if no object has the name that the dice give.
func (m *model) looseOwner(namespace string) *oracleVersion {
	kind, name := m.looseName()
	return m.oracle.find(kind, namespace, name)
}

func (m *model) changeLooseObject(namespace string) {
	kind, name := m.looseName()
	existing := m.oracle.find(kind, namespace, name)
	switch roll := m.random.IntN(100); {
	case roll < 12 || existing == nil:
		m.remove(existing)
		value := m.anyTTL()
		labels := pick(m.random, "", ttl(value), ttl(value), doomed, fmt.Sprintf("labels: {%s: %q, class: doomed}", decide.TTLLabel, value),
			fmt.Sprintf(`labels: {%s: %q, %s: "true"}`, decide.TTLLabel, value, decide.ProtectLabel))
		m.create(kind, namespace, name, "", labels, m.sometimes(5, modelOwners(m.looseOwner(namespace))), m.sometimes(3, m.anyPropagation()))
	case roll < 16:
		m.change(existing, pick(m.random, modelOwners(), modelOwners(m.looseOwner(namespace)), modelOwners(m.looseOwner(namespace), m.looseOwner(namespace))))
	default:
		m.change(existing, m.anyChange())
	}
}

// replaceFamily deletes what is left of one family, and builds another.
func (m *model) replaceFamily(namespace string) {
	family := &m.families[m.random.IntN(modelFamilies)]
	for _, member := range *family {
		m.remove(m.oracle.find(member.kind, member.namespace, member.name))
	}
	switch roll := m.random.IntN(100); {
	case roll < 12:
		*family = m.buildNamespace()
	case roll < 45:
		*family = m.buildClaim(namespace, m.soon())
	case roll < 53:
		top := m.buildTop(namespace)
		*family = append(m.buildClaim(namespace, modelOwners(top)), top)
	default:
		top := m.buildTop(namespace)
		*family = append(m.buildChain(namespace, top, 1+m.random.IntN(4)), top)
	}
	*family = slices.DeleteFunc(*family, func(member *oracleVersion) bool { return member == nil })
}

func (m *model) soon() string { return ttl(pick(m.random, "2s", "2s", "4s")) }

func (m *model) anyProtection() string {
	return pick(m.random, protected, protected, ttl("never"), "", "")
}

func (m *model) buildTop(namespace string) *oracleVersion {
	kind := pick(m.random, modelConfigMaps, modelSecrets, modelWidgets, modelClusterWidgets, modelClusterRoles)
	return m.create(kind, namespace, unique("top"), "", m.soon(), m.anyPropagation())
}

// buildChain hangs that many objects under the owner, one below the other. The last may be protected.
func (m *model) buildChain(namespace string, owner *oracleVersion, length int) (chain []*oracleVersion) {
	for i := range length {
		metadata := m.sometimes(10, "finalizers: [orphan]", m.soon())
		if i == length-1 {
			metadata = m.anyProtection()
		}
		owner = m.create(pick(m.random, modelConfigMaps, modelSecrets, modelWidgets), namespace, unique("link"), "", modelOwners(owner), metadata)
		chain = append(chain, owner)
	}
	return chain
}

// buildClaim makes a claim, the volume to which Kubernetes then binds it, and perhaps a Pod that mounts it.
func (m *model) buildClaim(namespace, metadata string) []*oracleVersion {
	name := unique("data")
	members := []*oracleVersion{
		m.create(modelVolumes, "", name, modelVolumeSpec(pick(m.random, "Delete", "Retain"), fmt.Sprintf("{namespace: %s, name: %s}", namespace, name)), m.anyProtection()),
		m.create(modelClaims, namespace, name, modelClaimSpec(name), metadata),
	}
	if m.oneIn(3) {
		members = append(members, m.create(modelPods, namespace, name,
			fmt.Sprintf("spec: {%s, volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}]}", containers, name)))
	}
	return members
}

// buildNamespace makes a Namespace that expires, by itself or with a cluster-scoped owner, and its contents.
func (m *model) buildNamespace() []*oracleVersion {
	var top *oracleVersion
	metadata := m.soon()
	if m.oneIn(4) {
		top = m.create(pick(m.random, modelClusterWidgets, modelClusterRoles), "", unique("top"), "", m.soon())
		metadata = modelOwners(top)
	}
	namespace := m.create(modelNamespaceKind, "", unique("preview"), "", metadata, m.sometimes(8, annotation(decide.PropagationAnnotation, "Orphan")))
	members := []*oracleVersion{top, namespace}
	switch m.random.IntN(6) {
	case 0:
		return append(members, m.buildClaim(namespace.name, "")...)
	case 1:
		return append(members, m.buildChain(pick(m.random, m.namespaces...), namespace, 2)...)
	default:
		return append(members, m.buildChain(namespace.name, nil, 1+m.random.IntN(2))...)
	}
}

func (m *model) anyMember() *oracleVersion {
	family := m.families[m.random.IntN(modelFamilies)]
	if len(family) == 0 {
		return nil
	}
	member := pick(m.random, family...)
	return m.oracle.find(member.kind, member.namespace, member.name)
}

func (m *model) changeFamily() {
	switch member := m.anyMember(); {
	case member == nil:
	case m.oneIn(12):
		m.remove(member)
	case member.kind == modelPods:
		m.patch(modelPods, member.namespace, member.name, "status: {phase: Succeeded}", "status")
	case member.kind == modelVolumes:
		m.patch(modelVolumes, "", member.name, pick(m.random, "metadata: {"+protected+"}", "metadata: {"+unprotected+"}",
			"spec: {persistentVolumeReclaimPolicy: Delete}", "spec: {persistentVolumeReclaimPolicy: Retain}"))
	case m.oneIn(3):
		m.adopt(member)
	default:
		m.change(member, pick(m.random, m.anyChange(), unprotected, protected))
	}
}

// adopt gives the member, and with it all that is below, to another family or to a new top.
func (m *model) adopt(member *oracleVersion) {
	owner := m.anyMember()
	if owner == nil || owner.uid == member.uid || !slices.Contains(modelExpiringKinds, owner.kind) || owner.kind.namespaced && owner.namespace != member.namespace {
		if !member.kind.namespaced {
			return
		}
		// It falls due after the adoption has come to bind.
		if owner = m.create(pick(m.random, modelConfigMaps, modelWidgets), member.namespace, unique("adopter"), "", ttl("7s")); owner == nil {
			return
		}
		family := &m.families[m.random.IntN(modelFamilies)]
		*family = append(*family, owner)
	}
	m.change(member, modelOwners(owner))
}

// modelOwners leaves out those that are nil.
func modelOwners(owners ...*oracleVersion) string {
	var references []string
	for _, owner := range owners {
		if owner != nil {
			references = append(references, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %q}", owner.kind.GroupVersion(), owner.kind.kind, owner.name, owner.uid))
		}
	}
	return "ownerReferences: [" + strings.Join(slices.Compact(references), ", ") + "]"
}

// write makes one operation. It reports false if lapse or one of Kubernetes' controllers came first.
func (m *model) write(send func() error) bool {
	require.NoError(m, m.pace.Wait(m.Context()))
	m.operations++
	err := send()
	if !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		require.NoError(m, err)
	}
	return err == nil
}

// create returns nil if the name is taken or the namespace is going.
func (m *model) create(kind *modelKind, namespace, name, body string, metadata ...string) *oracleVersion {
	if !kind.namespaced {
		namespace = ""
	}
	o := &unstructured.Unstructured{}
	metadata = slices.DeleteFunc(metadata, func(field string) bool { return field == "" })
	require.NoError(m, yaml.Unmarshal([]byte(manifest(kind.GroupVersion().String(), kind.kind, name, cmp.Or(body, kind.body), metadata...)), o))
	if !m.write(func() (err error) {
		o, err = m.client.Resource(kind.GroupVersionResource).Namespace(namespace).Create(m.Context(), o, metav1.CreateOptions{FieldManager: "deployer"})
		return err
	}) {
		return nil
	}
	return newOracleVersion(kind, o)
}

func (m *model) change(v *oracleVersion, metadata string) {
	m.patch(v.kind, v.namespace, v.name, "metadata: {"+metadata+"}")
}

func (m *model) patch(kind *modelKind, namespace, name, fields string, subresource ...string) {
	patch, err := yaml.YAMLToJSON([]byte(fields))
	require.NoError(m, err)
	options := metav1.PatchOptions{FieldManager: pick(m.random, "deployer", "editor")}
	m.write(func() error {
		sent := time.Now()
		o, err := m.client.Resource(kind.GroupVersionResource).Namespace(namespace).Patch(m.Context(), name, types.MergePatchType, patch, options, subresource...)
		if err == nil {
			m.oracle.changedByModel(o, sent)
		}
		return err
	})
}

// remove deletes the object, if there is one. Neither that nor what follows from it is held against lapse.
func (m *model) remove(v *oracleVersion) {
	if v == nil {
		return
	}
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &v.uid}, PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if m.oneIn(8) {
		options.PropagationPolicy = new(pick(m.random, metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground))
	}
	var sent time.Time
	if m.write(func() error {
		sent = time.Now()
		return m.client.Resource(v.kind.GroupVersionResource).Namespace(v.namespace).Delete(m.Context(), v.name, options)
	}) && m.oracle.removed[v.uid].IsZero() {
		m.oracle.removed[v.uid] = sent
	}
}

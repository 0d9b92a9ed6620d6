// Package uses says which ConfigMaps, Secrets and claims an object uses, and which are used though nothing names them.
// Where a value could name an object, it does.
package uses

import (
	"hash/maphash"

	"github.com/kube-lapse/lapse/decide"
)

// kind says what a Ref can name.
type kind uint8

const (
	anyKind kind = iota
	configMap
	secret
	claim
	// claimStem names a StatefulSet's claims, with any ordinal.
	claimStem
	// parameter is what a claim or a volume can put into the name that a StorageClass gives for a Secret.
	parameter
	// everything in the namespace is used by a holder that names too much to keep.
	everything

	kindBits = 3
)

var kindsByName = map[string]kind{"configmaps": configMap, "secrets": secret, "persistentvolumeclaims": claim}

func kindOf(resource *decide.Resource) (of kind, canBeUsed bool) {
	of, canBeUsed = kindsByName[resource.Resource]
	return of, canBeUsed && resource.Group == ""
}

// CanBeUnused reports whether lapse can tell the uses of the resource's objects.
func CanBeUnused(resource *decide.Resource) bool {
	_, can := kindOf(resource)
	return can
}

// Digest stands for a name within one process. Two names with one Digest only keep an object that could have gone.
type Digest uint64

// Anywhere is the namespace of a Ref that holds in all.
const Anywhere Digest = 0

var digestSeed = maphash.MakeSeed()

// DigestOf returns Anywhere for the empty name.
func DigestOf(name string) Digest {
	if name == "" {
		return Anywhere
	}
	return Digest(maphash.String(digestSeed, name)) >> kindBits
}

// Ref is one reference. It holds no text, so it takes the same room whatever an object contains.
type Ref struct {
	Namespace Digest
	named     uint64 // the Digest of the name, and the kind below that
}

func newRef(of kind, namespace, name string) Ref {
	return Ref{DigestOf(namespace), uint64(DigestOf(name))<<kindBits | uint64(of)}
}

// Everything returns the Ref that names every object.
func Everything() Ref { return newRef(everything, "", "") }

// Name returns that of the objects whose use the Ref can bear on. It reports false if they may have any.
func (r Ref) Name() (name Digest, single bool) {
	of := kind(r.named & (1<<kindBits - 1))
	return Digest(r.named >> kindBits), of != claimStem && of != everything
}

// pattern is the name of a Secret as a storage class gives it, with variables that a claim or a volume fills in.
// The name is a glob, and the namespace is empty if it has a variable.
type pattern struct{ namespace, name string }

package decide

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// layout says how a record's identity is packed after its path. Kubernetes' own UIDs and versions take half the room
// as numbers. Others stay text, since the DELETE must give them back exactly.
type layout struct {
	uidLength                 uint32
	tagLength                 uint8
	binaryUID, numericVersion bool
}

func pack(object *metav1.ObjectMeta) (packed string, pathEnd uint32, l layout) {
	bytes := make([]byte, 0, 256)
	if object.Namespace != "" {
		bytes = append(append(bytes, object.Namespace...), '/')
	}
	bytes = append(bytes, object.Name...)
	pathEnd = uint32(len(bytes))

	uid := string(object.UID)
	if number, err := uuid.Parse(uid); err == nil && len(uid) == 36 && !strings.ContainsAny(uid, "ABCDEF") {
		bytes, l.binaryUID = append(bytes, number[:]...), true
	} else {
		bytes = append(bytes, uid...)
	}
	tag := ownerTag(object)
	l.uidLength, l.tagLength = uint32(len(bytes))-pathEnd, uint8(len(tag))
	bytes = append(bytes, tag...)

	if number, err := strconv.ParseUint(object.ResourceVersion, 10, 64); err == nil && object.ResourceVersion[0] != '0' {
		bytes, l.numericVersion = binary.AppendUvarint(bytes, number), true
	} else {
		bytes = append(bytes, object.ResourceVersion...)
	}
	return string(bytes), pathEnd, l
}

func (l layout) uid(identity string) types.UID {
	if !l.binaryUID {
		return types.UID(identity[:l.uidLength])
	}
	return types.UID(uuid.UUID([]byte(identity[:l.uidLength])).String())
}

func (l layout) tag(identity string) string { return identity[l.uidLength:][:l.tagLength] }

func (l layout) version(identity string) string {
	version := identity[l.uidLength+uint32(l.tagLength):]
	if !l.numericVersion {
		return version
	}
	number, _ := binary.Uvarint([]byte(version))
	return strconv.FormatUint(number, 10)
}

package value

import (
	_ "crypto/sha256" // the library accepts only the digests whose hash is linked in
	"strings"

	"github.com/distribution/reference"
)

// Image is a container image's name in its parts.
type Image struct{ Registry, Path, Tag, Digest string }

// ParseImage fills in docker.io and latest where they are left out, but not library/.
func ParseImage(text string) (image Image, err error) {
	if host, _, hasHost := strings.Cut(text, "/"); !hasHost || !strings.ContainsAny(host, ".:") && host != "localhost" && host == strings.ToLower(host) {
		text = "docker.io/" + text
	}
	parsed, err := reference.Parse(text)
	if named, ok := parsed.(reference.Named); ok {
		image.Registry, image.Path, image.Tag = reference.Domain(named), reference.Path(named), "latest"
	}
	if digested, ok := parsed.(reference.Digested); ok {
		image.Tag, image.Digest = "", digested.Digest().String()
	}
	if tagged, ok := parsed.(reference.Tagged); ok {
		image.Tag = tagged.Tag()
	}
	return image, err
}

// Reference names the image by its digest if it has one, and else by its tag.
func (i Image) Reference() string {
	if i.Digest != "" {
		return i.Registry + "/" + i.Path + "@" + i.Digest
	}
	return i.ReferenceWithTag()
}

// ReferenceWithTag names the image by its tag.
func (i Image) ReferenceWithTag() string { return i.Registry + "/" + i.Path + ":" + i.Tag }

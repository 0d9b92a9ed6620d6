package value

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
)

// Digests returns the hash functions that expressions can call, by name. Each gives lower-case hex.
func Digests() map[string]func(string) string {
	return map[string]func(string) string{
		"md5":    func(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) },
		"sha1":   func(text string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(text))) },
		"sha256": func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) },
	}
}

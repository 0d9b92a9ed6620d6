package expiry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACapIsAnAgeOfAtLeastTheDuration(t *testing.T) {
	for expire, want := range map[string]time.Duration{
		"{after: 1h}":           0,
		"{after: 1h, max: 60m}": time.Hour,
		"{after: 3d, max: 14d}": 14 * 24 * time.Hour,
		`{after: "0", max: 1s}`: time.Second,
	} {
		assert.Equal(t, want, mustBind(t, anyConfigMap, "expire: "+expire).Max, expire)
	}
}

func TestACapThatCannotHoldRefusesThePolicy(t *testing.T) {
	for expire, want := range map[string]string{
		"{after: 1h, max: 59m}":                             "less than expire.after",
		"{after: 1h, max: never}":                           "leave it out for no cap",
		`{after: "0", max: "0"}`:                            "leave it out for no cap",
		"{after: 1h, max: soon}":                            "expire.max",
		`{after: 1h, max: "2030-01-02"}`:                    "expire.max",
		"{after: soon, max: 1h}":                            "expire.after",
		"{max: 1h}":                                         "after",
		"{at: object.metadata.creationTimestamp, max: 14d}": "expire.max needs after",
	} {
		_, err := bind(t, "", anyConfigMap, "expire: "+expire)
		require.ErrorContains(t, err, want, expire)
	}
}

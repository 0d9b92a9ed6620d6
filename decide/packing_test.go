package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestARecordGivesBackAnyIdentityExactly(t *testing.T) {
	const usual = "0a1b2c3d-0000-4000-8000-00000000abcd"
	for _, uid := range []types.UID{usual, "0A1B2C3D-0000-4000-8000-00000000ABCD", "urn:uuid:" + usual, "{" + usual + "}", "0a1b2c3d00004000800000000000abcd", "sixteen-letters!", "u", ""} {
		for _, version := range []string{"1", "18446744073709551615", "18446744073709551616", "0", "007", "+7", "1_0", "v1", ""} {
			for _, created := range []time.Time{{}, time.Unix(-1, 0), time.Unix(1<<31, 0), time.Unix(1<<40+5, 0)} {
				record := new(Guards).Record(resource("", "secrets", "Secret"), &metav1.ObjectMeta{
					Namespace: "ci", Name: "a", UID: uid, ResourceVersion: version, CreationTimestamp: metav1.NewTime(created), OwnerReferences: []metav1.OwnerReference{{UID: usual}},
				})
				assert.Equal(t, []any{"ci/a", uid, version, "00000000abcd", created.Unix()},
					[]any{record.Key().Path, record.UID(), record.Version(), record.OwnerTag(), record.Created().Unix()})
			}
		}
	}
}

package home

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// keepClocks writes the clocks as they change, and now and then if they do not: the next process must know how long
// nobody was watching. It ends with a last write.
func (k *Keeper) keepClocks(ctx, requests context.Context) {
	cluster, recalled := k.config.Cluster, false
	renew := k.config.Clock.AfterFunc(decide.Forever, k.config.Clocked.Send)
	defer renew.Stop()
	store := func() (rest time.Duration, err error) {
		if !cluster.HasClocks() {
			return 0, nil
		} else if !recalled { // the last leader may know more
			if err := cluster.RecallClocks(requests); err != nil {
				return 0, err
			}
			recalled = true
		}
		data, rest, renewal := cluster.Clocks()
		if data == nil {
			return 0, nil
		}
		renew.Reset(renewal)
		_, err = k.apply(requests, k.configMap(decide.ClocksConfigMap).WithBinaryData(data))
		return rest, err
	}
	k.keep(ctx, k.config.Clocked, store, fmt.Sprintf(
		"cannot store since when objects are unused, and when Namespaces were deployed to: grant get, create and patch on the ConfigMap %s/%s", k.config.Namespace, decide.ClocksConfigMap))
	_, _ = store() // an earlier failure has been logged
}

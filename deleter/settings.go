package deleter

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/kube-lapse/lapse/decide"
)

// publishGap is the wait after each attempt.
const publishGap = time.Second

// Republish has the settings written again.
func (d *Deleter) Republish() {
	select {
	case d.unpublished <- struct{}{}:
	default:
	}
}

// publish keeps the settings in lapse's own ConfigMap. It applies only its own fields, so the emergency stop stays as it is.
func (d *Deleter) publish(ctx context.Context) {
	if d.config.Settings == nil {
		return
	}
	own, warned := d.config.Own, false
	for d.Republish(); ; {
		select {
		case <-d.unpublished:
		case <-ctx.Done():
			return
		}
		wanted := coreapply.ConfigMap(own.Name, own.Namespace).WithLabels(map[string]string{decide.ProtectLabel: "true"}).WithData(d.config.Settings())
		request, cancel := context.WithTimeout(ctx, statusTimeout)
		_, err := d.configMaps.ConfigMaps(own.Namespace).Apply(request, wanted, metav1.ApplyOptions{FieldManager: component, Force: true})
		cancel()
		pause := publishGap
		if err != nil && ctx.Err() == nil {
			if d.Republish(); warned {
				pause = maxBackoff
			} else {
				warned = true
				d.config.Log.Warn(fmt.Sprintf("cannot publish lapse's settings for its other commands: grant create and patch on the ConfigMap %s", own),
					slog.String("error", err.Error()))
			}
		}
		sleep(ctx, d.config.Clock, pause)
	}
}

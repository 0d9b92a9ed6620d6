package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

const (
	ownName = decide.OwnConfigMap
	// These keys hold the settings and the rights there. A change that an older reader would misread needs a new key.
	settingsKey = decide.SettingsKey
	rightsKey   = "rights.v1.json"
	// maxRights leaves the settings room within a ConfigMap's megabyte.
	maxRights      = 900_000
	connectTimeout = 15 * time.Second
)

// publisher returns the function that gives the ConfigMap's data.
func (s *settings) publisher() (func(informers.Granted) map[string]string, error) {
	encoded, err := json.MarshalIndent(s, "", "  ")
	return func(granted informers.Granted) map[string]string {
		data := map[string]string{settingsKey: string(encoded)}
		if rights, err := json.Marshal(granted); err == nil && len(rights) <= maxRights {
			data[rightsKey] = string(rights)
		}
		return data
	}, err
}

// defaultController is a lapse with no flags and every right.
func defaultController(home string) (controller preview.Controller, err error) {
	var defaults settings
	defaults.addFlags(pflag.NewFlagSet("defaults", pflag.ContinueOnError))
	err = defaults.fill(&controller.Config, home)
	return controller, err
}

// controller reads what the running lapse has published. The notes say what is assumed in the place of what it cannot read.
func (k *kube) controller(ctx context.Context) (controller preview.Controller, notes []string, err error) {
	config, home, err := k.install()
	if err != nil {
		return controller, nil, err
	}
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return controller, nil, err
	}
	configMaps := client.ConfigMaps(home)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	own, err := configMaps.Get(ctx, ownName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err, home = errors.New("there is none; if lapse runs in another namespace, name that with --lapse-namespace"), ""
	case apierrors.IsForbidden(err):
		err = errors.New("you may not get it")
	case apierrors.IsUnauthorized(err):
		return controller, nil, fmt.Errorf("the API server at %s rejects your credentials: log in again", config.Host)
	case err != nil:
		return controller, nil, fmt.Errorf("cannot reach the API server at %s: %w", config.Host, err)
	default:
		controller, err = readPublished(own)
	}
	if err != nil {
		notes = append(notes, fmt.Sprintf("lapse's settings cannot be read from the ConfigMap %s/%s (%v), so the verdicts assume its defaults and every right", k.home, ownName, err))
		controller, err = defaultController(home)
	} else if controller.Granted == nil {
		notes = append(notes, "lapse has not published its rights, so the verdicts assume every right")
	}
	stop := decide.Stop{Namespace: home}.WithOwn(own)
	if pause, err := configMaps.Get(ctx, decide.PauseConfigMap, metav1.GetOptions{}); err == nil {
		stop.Pause = pause
	}
	controller.REST, controller.Halt = config, stop.Veto()
	return controller, notes, err
}

// install returns the user's credentials, and lapse's own namespace.
func (k *kube) install() (config *rest.Config, home string, err error) {
	if config, err = k.rest(); err != nil {
		return nil, "", err
	} else if home, err = parseNamespace(k.home); err != nil {
		return nil, "", fmt.Errorf("--lapse-namespace is %q: give the name of one namespace", k.home)
	}
	return config, home, nil
}

func readPublished(own *corev1.ConfigMap) (controller preview.Controller, err error) {
	var published settings
	if own.Data[settingsKey] == "" {
		return controller, errors.New("no running lapse has written them there")
	} else if err := json.Unmarshal([]byte(own.Data[settingsKey]), &published); err != nil {
		return controller, err
	} else if json.Unmarshal([]byte(own.Data[rightsKey]), &controller.Granted) != nil {
		controller.Granted = nil
	}
	err = published.fill(&controller.Config, own.Namespace)
	return controller, err
}

// advisor returns what gives the user the controller's answers. read may be nil.
func (k *kube) advisor(read *atomic.Int64) (*review.Advisor, error) {
	config, home, err := k.install()
	if err != nil {
		return nil, err
	}
	return review.NewAdvisor(review.Config{REST: config, Home: home, Namespace: k.contextNamespace(), Controller: k.controller, Now: k.now, Read: read})
}

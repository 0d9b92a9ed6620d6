package engine

import "github.com/kube-lapse/lapse/cmd/lapse/internal/webhook"

func (e *Engine) newWebhook() (*webhook.Server, error) {
	return webhook.New(webhook.Config{
		REST: e.config.REST, Listener: e.config.WebhookListener, Configuration: e.config.WebhookConfiguration,
		Cluster: e.cluster, Scope: e.config.Scope, DryRun: e.config.DryRun, Clock: e.clock, Log: e.config.Log,
	})
}

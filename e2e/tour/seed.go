package main

import (
	"bytes"
	"context"
	_ "embed"
	"math/rand/v2"
	"text/template"
	"time"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

//go:embed seed.yaml
var objects string

// seed applies the objects, once the API server can call the webhook that checks their policies.
func seed(ctx context.Context, cluster *harness.Cluster) error {
	random := rand.New(rand.NewPCG(1, 1))
	parsed, err := template.New("seed").Funcs(template.FuncMap{
		"between": func(least, most int) int { return least + random.IntN(most-least+1) },
		"inHours": func(hours int) string {
			return time.Now().Add(time.Duration(hours) * time.Hour).UTC().Format(time.RFC3339)
		},
		"list": func(words ...string) []string { return words },
	}).Parse(objects)
	if err != nil {
		return err
	}
	var manifest bytes.Buffer
	if err := parsed.Execute(&manifest, nil); err != nil {
		return err
	}
	policies, rest, _ := bytes.Cut(manifest.Bytes(), []byte("\n---\n# Objects"))
	var last error
	if harness.Until(ctx, func() (bool, error) {
		_, last = cluster.Apply(ctx, "", policies)
		return last == nil, nil
	}) != nil {
		return last
	}
	_, err = cluster.Apply(ctx, "", rest)
	return err
}

package rig

import (
	"bytes"
	"context"
	"math"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape. It is nil if the metrics cannot be read, and every sum is then NaN.
type Metrics map[string]*dto.MetricFamily

func parseMetrics(body []byte) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(body))
}

// Sum adds the series that have those labels, given as name and value in turn. A histogram gives its count.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	if m == nil {
		return math.NaN()
	}
	for _, series := range m[name].GetMetric() {
		fits := true
		for pair := range slices.Chunk(labels, 2) {
			fits = fits && slices.ContainsFunc(series.GetLabel(), func(label *dto.LabelPair) bool { return label.GetName() == pair[0] && label.GetValue() == pair[1] })
		}
		if fits {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

// Series counts them all.
func (m Metrics) Series() (count int) {
	for _, family := range m {
		count += len(family.GetMetric())
	}
	return count
}

// Requests returns the API server's metrics. They count every client's requests, and only those that one server took.
func (s *Site) Requests(ctx context.Context) Metrics {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, err := s.clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil
	}
	metrics, err := parseMetrics(body)
	if err != nil {
		return nil
	}
	return metrics
}

// Writes counts the requests that changed objects of the resource, or made Events.
func (m Metrics) Writes(resource string) (count float64) {
	for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
		count += m.Sum("apiserver_request_total", "verb", verb, "resource", resource) + m.Sum("apiserver_request_total", "verb", verb, "resource", "events")
	}
	return count
}

// Lists counts the lists, paged or streamed, of what has those labels.
func (m Metrics) Lists(labels ...string) float64 {
	return m.Sum("apiserver_request_total", append(labels, "verb", "LIST")...) + m.Sum("apiserver_watch_list_duration_seconds", labels...)
}

// Package report holds the figures of a run, and writes them as JSON, a table and plots.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
)

// format is the version of the JSON.
const format = 1

// The names that more than one package knows.
const (
	Ideal        = "ideal"
	Download     = "download"
	Lapse        = "lapse"
	PeakResident = "peak resident"
)

// Report is the outcome of one run.
type Report struct {
	Format  int       `json:"format"`
	Date    time.Time `json:"date"`
	Machine string    `json:"machine"`
	Server  string    `json:"server"`
	Scale   float64   `json:"scale"`
	Figures []*Figure `json:"figures"`
	// Lateness holds every sample, in milliseconds, by scenario and subject.
	Lateness map[string]map[string][]float64 `json:"latenessMilliseconds,omitempty"`
}

// Series says what a figure is of. The subject is who deletes, or what lapse is set to do.
type Series struct {
	Scenario string `json:"scenario"`
	Subject  string `json:"subject"`
	Objects  int    `json:"objects,omitempty"`
}

// Figure is one quantity over all its runs.
type Figure struct {
	Series
	Name   string    `json:"name"`
	Unit   string    `json:"unit"`
	Runs   []float64 `json:"runs"`
	Median float64   `json:"median"`
	// Ratio is that of the median to the ideal client's or, for the time of a read, to the download's.
	Ratio float64 `json:"ratioToIdeal,omitempty"`
}

// New returns a Report with no figures.
func New(scale float64) *Report {
	machine := fmt.Sprintf("%d cores, %s/%s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			machine = cpus[0].ModelName + ", " + machine
		}
	}
	return &Report{Format: format, Date: time.Now().UTC().Truncate(time.Second), Machine: machine, Server: "a synthetic API server", Scale: scale, Lateness: map[string]map[string][]float64{}}
}

// Find returns nil if there is no such figure.
func (r *Report) Find(series Series, name string) *Figure {
	if i := slices.IndexFunc(r.Figures, func(f *Figure) bool { return f.Series == series && f.Name == name }); i >= 0 {
		return r.Figures[i]
	}
	return nil
}

// Add records one run's value. NaN stands for what could not be measured, and is left out.
func (r *Report) Add(series Series, name, unit string, value float64) {
	if math.IsNaN(value) {
		return
	}
	figure := r.Find(series, name)
	if figure == nil {
		figure = &Figure{Series: series, Name: name, Unit: unit}
		r.Figures = append(r.Figures, figure)
	}
	figure.Runs = append(figure.Runs, math.Round(value*1e4)/1e4)
	figure.Median = Quantile(figure.Runs, 0.5)
	for _, each := range r.Figures {
		limit := map[string]string{"ms": Ideal, "s": Download}[each.Unit]
		if ideal := r.Find(Series{each.Scenario, limit, each.Objects}, each.Name); ideal != nil && ideal != each && ideal.Median > 0 {
			each.Ratio = math.Round(each.Median/ideal.Median*100) / 100
		}
	}
}

// AddLateness keeps the samples of one run for the plot.
func (r *Report) AddLateness(series Series, milliseconds []float64) {
	if r.Lateness[series.Scenario] == nil {
		r.Lateness[series.Scenario] = map[string][]float64{}
	}
	r.Lateness[series.Scenario][series.Subject] = append(r.Lateness[series.Scenario][series.Subject], milliseconds...)
}

// Quantile returns the least sample that at least that share of them does not exceed.
func Quantile(samples []float64, share float64) float64 {
	return slices.Sorted(slices.Values(samples))[max(0, int(math.Ceil(share*float64(len(samples))))-1)]
}

// WriteTable writes the figures for people.
func (r *Report) WriteTable(out io.Writer) error {
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s; %s; scale %v\n\n", r.Machine, r.Server, r.Scale)
	text.WriteString("SCENARIO\tSUBJECT\tOBJECTS\tFIGURE\tMEDIAN\tRANGE\tRUNS\tTO IDEAL\n")
	for _, f := range r.Figures {
		ratio := ""
		if f.Ratio > 0 {
			ratio = fmt.Sprintf("%.2fx", f.Ratio)
		}
		fmt.Fprintf(&text, "%s\t%s\t%d\t%s\t%s %s\t%s to %s\t%d\t%s\n", f.Scenario, f.Subject, f.Objects, f.Name,
			rounded(f.Median), f.Unit, rounded(slices.Min(f.Runs)), rounded(slices.Max(f.Runs)), len(f.Runs), ratio)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := text.WriteTo(table)
	return errors.Join(err, table.Flush())
}

func rounded(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// Save writes the JSON, the table and the plots to a folder.
func (r *Report) Save(dir string) error {
	var table bytes.Buffer
	encoded, err := json.Marshal(r)
	return errors.Join(err, r.WriteTable(&table),
		os.WriteFile(filepath.Join(dir, "results.json"), append(encoded, '\n'), 0o600),
		os.WriteFile(filepath.Join(dir, "results.txt"), table.Bytes(), 0o600), r.savePlots(dir))
}

// Load reads a results.json.
func Load(path string) (*Report, error) {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	loaded, err := Parse(encoded)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}

// Parse reads the contents of a results.json.
func Parse(encoded []byte) (*Report, error) {
	var r Report
	if err := json.Unmarshal(encoded, &r); err != nil {
		return nil, fmt.Errorf("it is not a results.json as lapse-bench writes it: %w", err)
	}
	if r.Format != format || slices.Contains(r.Figures, nil) {
		return nil, fmt.Errorf("it is not a results.json of format %d: write it again with this lapse-bench", format)
	}
	return &r, nil
}

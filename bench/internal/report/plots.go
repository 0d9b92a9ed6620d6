package report

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// savePlots writes the distribution of lateness for each scenario, and memory against objects.
func (r *Report) savePlots(dir string) (err error) {
	for scenario, bySubject := range r.Lateness {
		curves := map[string]plotter.XYs{}
		for subject, samples := range bySubject {
			sorted := slices.Sorted(slices.Values(samples))
			for percent := range 101 {
				curves[subject] = append(curves[subject], plotter.XY{X: sorted[percent*(len(sorted)-1)/100], Y: float64(percent)})
			}
		}
		p := newPlot("Lateness: "+scenario, "Milliseconds after the deadline", "Percent of objects deleted")
		p.X.Min = 0
		err = errors.Join(err, save(p, curves, false, filepath.Join(dir, "lateness-"+scenario+".png")))
	}
	curves := map[string]plotter.XYs{}
	for _, f := range r.Figures {
		if f.Name == PeakResident && f.Objects > 0 && slices.ContainsFunc(r.Figures, func(other *Figure) bool {
			return other.Name == f.Name && other.Scenario == f.Scenario && other.Subject == f.Subject && other.Objects != f.Objects
		}) {
			name := f.Scenario + ": " + f.Subject
			curves[name] = append(curves[name], plotter.XY{X: float64(f.Objects), Y: f.Median})
		}
	}
	if len(curves) == 0 {
		return err
	}
	p := newPlot("Memory against objects", "Objects", "Peak resident, MB")
	p.X.Scale, p.X.Tick.Marker, p.Y.Min, p.Legend.Top, p.Legend.Left = plot.LogScale{}, plot.TickerFunc(powersOfTen), 0, true, true
	return errors.Join(err, save(p, curves, true, filepath.Join(dir, "memory.png")))
}

func powersOfTen(low, high float64) (ticks []plot.Tick) {
	for power := 1; float64(power) <= high; power *= 10 {
		if float64(power) >= low {
			ticks = append(ticks, plot.Tick{Value: float64(power), Label: strconv.Itoa(power)})
		}
	}
	return ticks
}

func newPlot(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	p.X.Padding, p.Y.Padding = vg.Points(8), vg.Points(8)
	p.Add(plotter.NewGrid())
	return p
}

func save(p *plot.Plot, curves map[string]plotter.XYs, withPoints bool, path string) error {
	for i, name := range slices.Sorted(maps.Keys(curves)) {
		line, points, err := plotter.NewLinePoints(curves[name])
		if err != nil {
			return err
		}
		line.Color, line.Width, line.Dashes = plotutil.DarkColors[i%len(plotutil.DarkColors)], vg.Points(1.5), plotutil.Dashes(i)
		if p.Add(line); withPoints {
			points.Color = line.Color
			p.Add(points)
		}
		p.Legend.Add(name, line)
	}
	p.X.Max *= 1.15 // room for the last label
	return p.Save(18*vg.Centimeter, 10*vg.Centimeter, path)
}

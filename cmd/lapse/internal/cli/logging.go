package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/term"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/deleter/report"
)

// maxLogBacklog is the bytes of unread lines past which the log drops new ones.
const maxLogBacklog = 4 << 20

// logOutput is standard error, which nothing waits for.
type logOutput struct{ *report.Spool }

func newLogOutput() logOutput {
	return logOutput{report.NewSpool(report.SpoolConfig{To: os.Stderr, Clock: clock.RealClock{}})}
}

func (l logOutput) Write(line []byte) (int, error) {
	if l.State().Backlog > maxLogBacklog {
		return len(line), nil
	}
	return l.Spool.Write(line)
}

// newLogger returns the log on standard error. Both formats escape what users wrote.
func newLogger(format string, out io.Writer) (*slog.Logger, error) {
	format = strings.ToLower(format)
	switch {
	case format == "text" || format == "" && term.IsTerminal(int(os.Stderr.Fd())):
		return slog.New(slog.NewTextHandler(out, nil)), nil
	case format == "json" || format == "":
		return slog.New(slog.NewJSONHandler(out, nil)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q: write text or json", format)
	}
}

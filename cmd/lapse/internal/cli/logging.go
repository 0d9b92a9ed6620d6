package cli

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"golang.org/x/term"
	"k8s.io/klog/v2"
)

// newLogger returns the log on standard error. Both formats escape what users wrote.
func newLogger(format string) (*slog.Logger, error) {
	// client-go would report each failed watch again at every retry. lapse reports them itself, once.
	klog.SetLogger(logr.Discard())
	format = strings.ToLower(format)
	switch {
	case format == "text" || format == "" && term.IsTerminal(int(os.Stderr.Fd())):
		return slog.New(slog.NewTextHandler(os.Stderr, nil)), nil
	case format == "json" || format == "":
		return slog.New(slog.NewJSONHandler(os.Stderr, nil)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q: write text or json", format)
	}
}

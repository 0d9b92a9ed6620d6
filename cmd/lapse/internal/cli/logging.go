package cli

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/term"
)

// newLogger returns the log on standard error. Both formats escape what users wrote.
func newLogger(format string) (*slog.Logger, error) {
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

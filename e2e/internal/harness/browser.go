package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/chromedp/chromedp"
)

// UI is a running "lapse ui".
type UI struct {
	// Address is the one that it has printed.
	Address string
	command *exec.Cmd
}

// StartUI returns once it has printed its address.
func StartUI(binary string, environment []string, flags ...string) (*UI, error) {
	var complaints bytes.Buffer
	command := exec.Command(binary, append([]string{"ui"}, flags...)...) //nolint:noctx // Stop ends it
	command.Env, command.Stderr = environment, &complaints
	output, err := command.StdoutPipe()
	if err := cmp.Or(err, command.Start()); err != nil {
		return nil, err
	}
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("lapse ui has ended: %w\n%s", command.Wait(), &complaints)
	}
	return &UI{strings.TrimSpace(address), command}, nil
}

// Stop can be called twice.
func (u *UI) Stop() error {
	if u.command.ProcessState != nil {
		return nil
	}
	if err := errors.Join(u.command.Process.Signal(syscall.SIGINT), u.command.Wait()); err != nil {
		return fmt.Errorf("lapse ui did not stop cleanly: %w\n%s", err, u.command.Stderr)
	}
	return nil
}

// FindChromium returns its path, or nothing.
func FindChromium() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// StartBrowser returns the context of a tab in a headless Chromium, which can reach nothing but loopback. Its clock is in the zone.
func StartBrowser(ctx context.Context, zone string) (tab context.Context, stop func(), err error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(FindChromium()), chromedp.Env("TZ="+zone), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 { // it does not start as root otherwise
		options = append(options, chromedp.NoSandbox)
	}
	browser, quit := chromedp.NewExecAllocator(ctx, options...)
	tab, closeTab := chromedp.NewContext(browser)
	stop = func() {
		closeTab()
		quit()
	}
	if err := chromedp.Do(tab); err != nil {
		stop()
		return nil, nil, fmt.Errorf("cannot start Chromium, which must be on the PATH: %w", err)
	}
	return tab, stop, nil
}

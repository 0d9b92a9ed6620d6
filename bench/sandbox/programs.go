package sandbox

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The versions are those of the module files.
const (
	etcdVersion       = "3.6.17"
	kubernetesVersion = "1.34.3"
)

// VersionVariable names another release of Kubernetes than the usual one, as in 1.30.3.
const VersionVariable = "LAPSE_SANDBOX_KUBERNETES"

var release = regexp.MustCompile(`^1\.(\d+)\.\d+$`)

// modules holds the go.mod and go.sum of two small modules that have the programs as tools. They stand apart because
// Kubernetes needs replace lines, and go by other names because a nested module cannot be embedded.
//
//go:embed modules
var modules embed.FS

type programs struct {
	etcd, apiServer, controllerManager string
	// gates makes an old release like the usual one, where the tests rely on that.
	gates string
}

// Install fills the cache of programs if need be, and tells progress how long that takes. Start does the same.
func Install(ctx context.Context, progress io.Writer) error {
	_, err := findPrograms(ctx, progress)
	return err
}

// findPrograms returns those in $LAPSE_SANDBOX_BIN or in the cache, and fills the cache if need be.
func findPrograms(ctx context.Context, progress io.Writer) (programs, error) {
	etcdDir := os.Getenv("LAPSE_SANDBOX_BIN")
	kubernetesDir, gates := etcdDir, ""
	if etcdDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return programs{}, fmt.Errorf("no place for the sandbox's programs: %w", err)
		}
		etcdDir = filepath.Join(cache, "lapse", "etcd-"+etcdVersion)
		in := installer{progress, strings.TrimPrefix(cmp.Or(strings.TrimSpace(os.Getenv(VersionVariable)), kubernetesVersion), "v")}
		if !release.MatchString(in.version) {
			return programs{}, fmt.Errorf("%s is %q: write a release, as in %s", VersionVariable, in.version, kubernetesVersion)
		}
		if strings.HasPrefix(in.version, "1.30.") || strings.HasPrefix(in.version, "1.31.") {
			gates = "JobManagedBy=true"
		}
		kubernetesDir = filepath.Join(cache, "lapse", "kubernetes-"+in.version)
		if err := in.once(ctx, etcdDir, in.etcd); err != nil {
			return programs{}, err
		}
		if err := in.once(ctx, kubernetesDir, in.kubernetes); err != nil {
			return programs{}, err
		}
	}
	return programs{
		etcd:              filepath.Join(etcdDir, "etcd"),
		apiServer:         filepath.Join(kubernetesDir, "kube-apiserver"),
		controllerManager: filepath.Join(kubernetesDir, "kube-controller-manager"),
		gates:             gates,
	}, nil
}

type installer struct {
	progress io.Writer
	version  string // of Kubernetes
}

// once makes dir, unless it exists, from the bin folder that install fills in a scratch folder.
// The rename comes last, so an interrupted install leaves nothing that looks complete.
func (in installer) once(ctx context.Context, dir string, install func(ctx context.Context, scratch string) error) error {
	if exists(dir) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := install(ctx, scratch); err != nil {
		return fmt.Errorf("cannot install %s; set LAPSE_SANDBOX_BIN to a folder with your own etcd, kube-apiserver and kube-controller-manager: %w", dir, err)
	}
	// If dir exists by now, another process was quicker.
	if err := os.Rename(filepath.Join(scratch, "bin"), dir); err != nil && !exists(dir) {
		return err
	}
	in.say("Cached in " + dir)
	return nil
}

// etcd is always built: the packaged one is 3.4, on which streaming lists fail.
func (in installer) etcd(ctx context.Context, scratch string) error {
	in.say("Building etcd " + etcdVersion + ". This happens once, and takes about a minute on two cores.")
	return build(ctx, scratch, "etcd", "-o", "bin/etcd", "go.etcd.io/etcd/server/v3")
}

func (in installer) kubernetes(ctx context.Context, scratch string) error {
	if micromamba, err := exec.LookPath("micromamba"); err == nil {
		in.say("Installing Kubernetes " + in.version + " from conda-forge.")
		prefix := filepath.Join(scratch, "conda")
		err := run(exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "kubernetes-server="+in.version))
		if err == nil {
			return os.Rename(filepath.Join(prefix, "bin"), filepath.Join(scratch, "bin"))
		}
		in.say("That failed: " + err.Error())
	}
	in.say("Building Kubernetes " + in.version + ". This happens once, and takes about ten minutes on two cores; with micromamba on the PATH it takes seconds.")
	const stamp = " -X k8s.io/component-base/version."
	arguments := []string{"-o", "bin/", "-ldflags=-s" + stamp + "gitVersion=v" + in.version + stamp + "gitMajor=1" + stamp + "gitMinor=" + release.FindStringSubmatch(in.version)[1]}
	if in.version == kubernetesVersion {
		return build(ctx, scratch, "kubernetes", append(arguments, "tool")...)
	}
	if err := writeModule(ctx, scratch, in.version); err != nil {
		return err
	}
	return run(goCommand(ctx, scratch, slices.Concat([]string{"build", "-mod=mod", "-trimpath", "-buildvcs=false"}, arguments,
		[]string{"k8s.io/kubernetes/cmd/kube-apiserver", "k8s.io/kubernetes/cmd/kube-controller-manager"})...))
}

// staged finds the modules that Kubernetes keeps in its own tree. Each is also published by itself.
var staged = regexp.MustCompile(`(?m)^\s*(k8s\.io/\S+) => \./staging/`)

// writeModule makes one that can build any release of Kubernetes.
func writeModule(ctx context.Context, dir, version string) error {
	query := goCommand(ctx, dir, "list", "-m", "-f", "{{.GoMod}}", "k8s.io/kubernetes@v"+version)
	path, err := query.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	theirs, err := os.ReadFile(strings.TrimSpace(string(path)))
	if err != nil {
		return err
	}
	ours := fmt.Sprintf("module lapse-sandbox/kubernetes\nrequire k8s.io/kubernetes v%s\n", version)
	for _, found := range staged.FindAllSubmatch(theirs, -1) {
		ours += fmt.Sprintf("replace %s => %[1]s v0%s\n", found[1], strings.TrimPrefix(version, "1"))
	}
	return os.WriteFile(filepath.Join(dir, "go.mod"), []byte(ours), 0o600)
}

func (in installer) say(line string) { _, _ = fmt.Fprintln(in.progress, line) }

func build(ctx context.Context, dir, module string, arguments ...string) error {
	for _, extension := range []string{".mod", ".sum"} {
		content, err := modules.ReadFile("modules/" + module + extension)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "go"+extension), content, 0o600); err != nil {
			return err
		}
	}
	return run(goCommand(ctx, dir, append([]string{"build", "-trimpath", "-buildvcs=false"}, arguments...)...))
}

func goCommand(ctx context.Context, dir string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "go", arguments...)
	command.Dir = dir
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return command
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

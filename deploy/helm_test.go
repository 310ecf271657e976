//go:build unix

package deploy_test

import (
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// pod is the part of a Deployment's pod that must agree with the binary.
type pod struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []struct {
		Env []struct {
			Name      string
			Value     string
			ValueFrom struct {
				Secret struct{ Key string } `yaml:"secretKeyRef"`
			} `yaml:"valueFrom"`
		}
		Startup   probe `yaml:"startupProbe"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	Volumes []struct{ Name string }
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		pgtest.Missing(t, "helm")
	}
	cmd := exec.CommandContext(t.Context(), "helm", append(args, "./helm", "--values=-")...)
	cmd.Stdin = strings.NewReader(values)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

const leastValues = "image: halfpast:test\nsecret: halfpast\n"

func renderPod(t *testing.T, values string) pod {
	t.Helper()
	text, err := helm(t, leastValues+values, "template", "--show-only=templates/deployment.yaml")
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, text)
	}
	var deployment struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	if err := yaml.Unmarshal([]byte(text), &deployment); err != nil {
		t.Fatal(err)
	}
	return deployment.Spec.Template.Spec
}

func TestTheChartLintsAndNamesWhatIsWrongWithItsValues(t *testing.T) {
	t.Parallel()
	if out, err := helm(t, leastValues, "lint", "--strict"); err != nil {
		t.Errorf("helm lint: %v\n%s", err, out)
	}
	for values, want := range map[string]string{"image: x": "set secret", leastValues + "replica: 3": "replica"} {
		if out, err := helm(t, values, "template"); err == nil || !strings.Contains(out, want) {
			t.Errorf("with %q: got %v and %q, want a failure that mentions %s", values, err, out, want)
		}
	}
}

func TestANodeRunsWithTheChartsVariablesAndAnswersItsProbes(t *testing.T) {
	t.Parallel()
	const token = "chart-test-admin-token"
	container := renderPod(t, "drainSeconds: 0\nenv: {HALFPAST_MAX_BYTES_IN_FLIGHT: 268435456, HALFPAST_AUTO_CREATE: false}").Containers[0]
	secret := map[string]string{"database-url": pgtest.URL(t), "admin-token": token}
	var env []string
	for _, v := range container.Env {
		env = append(env, v.Name+"="+v.Value+secret[v.ValueFrom.Secret.Key])
	}
	n := apitest.StartWithEnv(t, env)
	for _, p := range []probe{container.Startup, container.Liveness, container.Readiness} {
		n.Get(p.Get.Path).Want(200)
	}
	n.Get("/v1/topics").Want(401)
	n.Post("/v1/topics/t/raw", "x", apitest.Token(token)).Want(404)

	secure := renderPod(t, "tlsSecret: tls\ndrainSeconds: 30")
	if secure.Grace < 30+10 || len(secure.Volumes) != 1 || secure.Containers[0].Readiness.Get.Scheme != "HTTPS" {
		t.Errorf("with TLS and a drain of 30 s, the pod is %+v", secure)
	}
	help, err := apitest.Command(t, "serve", "--help").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range secure.Containers[0].Env {
		if !strings.Contains(string(help), "$"+v.Name+")") {
			t.Errorf("serve does not read %s", v.Name)
		}
	}
}

package replay

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ebbctl/ebbctl/hil/rig"
	"github.com/ebbctl/ebbctl/internal/policytest"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

func balancerRig(t testing.TB) *rig.Rig {
	r, err := rig.Load("../../examples/robots/balancer-robot.rig.toml")
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func FuzzLog(f *testing.F) {
	p := policytest.Example(f, "balancer-robot")
	pol, r := policytest.LQR(f, p), balancerRig(f)
	measurements := []string{"imu.gyro_y", "imu.accel_x", "imu.accel_z", "left_wheel.angle", "right_wheel.angle"}
	header := strings.Join(append(loop.Columns(p), loop.DetailColumns(p.Model.States, measurements)...), ",") + "\n"
	readings := strings.Repeat(",0", 8) + strings.Repeat(",0.1", 2*len(measurements)) + "\n"
	for _, filtered := range []bool{false, true} {
		f.Add(header+"0,0,0.1,0,0,0,0,0"+readings+"0.005,0,0.1,0,0,1,0,1"+readings+"9e9,0,NaN,0,0,0,0,-1"+readings, filtered)
	}
	f.Fuzz(func(t *testing.T, log string, filtered bool) {
		var s Settings
		if filtered {
			s.Rig = r
		}
		result, err := Run("log.csv", strings.NewReader(log), pol, p, s)
		if err != nil {
			return
		}
		if _, err := json.Marshal(result); err != nil || strings.Contains(result.Fault, loop.Panic) {
			t.Errorf("%+v: %v", result, err)
		}
	})
}

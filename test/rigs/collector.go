// collector ADDRESS LOG: runs the OpenTelemetry Collector's OTLP receiver, and appends a line of JSON
// to the log for each profile that it hands on. A wrong index is a panic, which fails the request.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

type object = map[string]any

type tables struct{ pprofile.ProfilesDictionary }

func (t tables) text(index int32) string { return t.StringTable().At(int(index)) }

func (t tables) attributes(indexes pcommon.Int32Slice) object {
	found := object{}
	for _, index := range indexes.All() {
		pair := t.AttributeTable().At(int(index))
		found[t.text(pair.KeyStrindex())] = pair.Value().AsRaw()
	}
	return found
}

// The innermost first.
func (t tables) frames(stack int32) (frames []object) {
	for _, index := range t.StackTable().At(int(stack)).LocationIndices().All() {
		location := t.LocationTable().At(int(index))
		mapping := t.MappingTable().At(int(location.MappingIndex()))
		for _, line := range location.Lines().All() {
			function := t.FunctionTable().At(int(line.FunctionIndex()))
			frames = append(frames, object{
				"function": t.text(function.NameStrindex()), "file": t.text(function.FilenameStrindex()),
				"line": line.Line(), "module": t.text(mapping.FilenameStrindex()),
				"build_id": t.attributes(mapping.AttributeIndices())["process.executable.build_id.gnu"],
				"type":     t.attributes(location.AttributeIndices())["profile.frame.type"]})
		}
	}
	return frames
}

func (t tables) kind(kind pprofile.ValueType) string {
	return t.text(kind.TypeStrindex()) + "/" + t.text(kind.UnitStrindex())
}

func (t tables) profile(profile pprofile.Profile) object {
	var samples []object
	for _, sample := range profile.Samples().All() {
		samples = append(samples, object{"frames": t.frames(sample.StackIndex()), "values": sample.Values().AsRaw(),
			"attributes": t.attributes(sample.AttributeIndices())})
	}
	return object{"type": t.kind(profile.SampleType()), "period_type": t.kind(profile.PeriodType()),
		"period": profile.Period(), "time": uint64(profile.Time()), "duration": profile.DurationNano(),
		"id": profile.ProfileID().String(), "samples": samples}
}

func writeTo(log *json.Encoder) xconsumer.ConsumeProfilesFunc {
	return func(_ context.Context, request pprofile.Profiles) error {
		for _, resource := range request.ResourceProfiles().All() {
			for _, scope := range resource.ScopeProfiles().All() {
				for _, profile := range scope.Profiles().All() {
					line := tables{request.Dictionary()}.profile(profile)
					line["resource"], line["scope"] = resource.Resource().Attributes().AsRaw(), scope.Scope().Name()
					if err := log.Encode(line); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	log := must(os.OpenFile(os.Args[2], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig().(*otlpreceiver.Config)
	config.Protocols.HTTP.GetOrInsertDefault().ServerConfig.NetAddr.Endpoint = os.Args[1]
	next := must(xconsumer.NewProfiles(writeTo(json.NewEncoder(log))))
	receiver := must(factory.CreateProfiles(context.Background(), receivertest.NewNopSettings(factory.Type()), config, next))
	must(0, receiver.Start(context.Background(), componenttest.NewNopHost()))
	fmt.Println("ready")
	must(io.ReadAll(os.Stdin))
}

// Package fakegithub is a strict simulation of GitHub's runner scale set service. It shares no wire
// types with the product's client, so a misspelt field fails.
//
// # Serving
//
//	gh := fakegithub.New(fakegithub.Options{Seed: 1})
//	defer gh.Close()                 // before closing an HTTP server: it ends held polls
//	srv := httptest.NewServer(gh)    // config URL srv.URL+"/acme", github_token fakegithub.Token
//	client := &http.Client{Transport: gh} // or in memory, with any config URL, also in testing/synctest
//
// Every URL handed out follows the request's scheme and Host, so any listen address, TLS set-up or proxy
// will do. Scopes (organizations, repositories, enterprises) come into being when first named, and ids
// repeat between them.
//
// # Driving
//
//   - Jobs: [Server.Queue], [Server.Cancel], [Server.Job], [Server.Jobs], [Server.Totals], [Server.Await].
//     By default a job queued before the first poll is stranded (see [Backlog]), so wait for
//     [ScaleSet.Accepting] first.
//   - Runners: [Server.Connect] in this process, [Dial] from another; [Server.SetRunnerFault].
//   - Credentials: [Token], [Server.AddToken], [Server.AddApp], [Server.RevokeToken],
//     [Server.ExpireTokens], [Server.SetClockSkew].
//   - What is unknown about the real service: [Switches], [RandomSwitches], [Server.SetSwitches].
//   - Time: [Durations], [Server.SetRoundTrip].
//   - Faults: [Server.Inject], [Server.SetFailureRate], [Server.SetEventFaults], [Server.SendRawMessage],
//     [Server.DeleteScaleSet], [Server.DropSession], [Server.RemoveRunner], [Server.RemoveRunnerSilently].
//   - Neighbours: [Server.AddScaleSet], [Server.AddRunner].
//
// # Checking
//
// [Server.Violations] lists what a correct client never sends. [Server.Secrets] lists what must never
// leak. [Server.Registrations], [Server.ScaleSets] and [Server.Calls] show the rest.
package fakegithub

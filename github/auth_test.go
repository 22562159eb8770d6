package github_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
)

func appSecret(app fakegithub.App) map[string][]byte {
	return map[string][]byte{github.KeyAppID: fmt.Append(nil, app.ID), github.KeyPrivateKey: []byte(app.PrivateKeyPEM())}
}

func TestEveryKindOfHostAndScopeAuthenticates(t *testing.T) {
	for _, site := range []string{"https://github.com", "https://www.github.com", "https://acme.ghe.com", "https://github.example:8443"} {
		for _, path := range []string{"/acme", "/acme/shop", "/enterprises/acme"} {
			simulate(t, site+path, func(f *fixture) { f.must(f.call()) })
		}
	}
}

func TestAppInstallationIsLookedUpUnlessGiven(t *testing.T) {
	for given, lookUps := range map[bool]int{true: 0, false: 1} {
		simulate(t, organization, func(f *fixture) {
			app := f.gh.AddApp(fakegithub.App{})
			secret := appSecret(app)
			if given {
				secret[github.KeyInstallationID] = fmt.Appendln(nil, app.InstallationID)
			}
			f.offer(secret)
			f.must(f.call())
			f.wantCalls(fakegithub.CallInstallation, lookUps)
		})
	}
}

func TestAppWorksOnAWrongClock(t *testing.T) {
	for _, skew := range []time.Duration{-3 * time.Hour, -5 * time.Minute, 20 * time.Minute} {
		simulate(t, organization, func(f *fixture) {
			f.offer(appSecret(f.gh.AddApp(fakegithub.App{})))
			f.gh.SetClockSkew(skew)
			f.must(f.call())
			f.wantConditions(notice.ClockSkew)
			time.Sleep(10 * time.Minute)
			f.must(f.call())
			f.wantCalls(fakegithub.CallAdminToken, 1)
		})
	}
}

func TestKeptTokensNeverExpireInUse(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		go f.Keep(f.t.Context())
		const minutes = 120
		for range minutes {
			time.Sleep(time.Minute)
			f.must(f.call())
		}
		f.wantCalls(fakegithub.CallListScaleSets, minutes)
		f.wantCalls(fakegithub.CallAdminToken, 1+minutes/13)
	})
}

func TestBurstRefusedEarlyMintsOnce(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		f.gh.SetRoundTrip(100 * time.Millisecond)
		f.must(f.call())
		f.gh.ExpireTokens()
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				if err := f.call(); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		f.wantCalls(fakegithub.CallAdminToken, 2)
	})
}

func TestNewRegistrationTokenIsGivenTimeToSpread(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		simulate(t, organization, func(f *fixture) {
			f.gh.Inject(fakegithub.Fault{Call: fakegithub.CallAdminToken, Status: status, Times: 4})
			f.must(f.call())
		})
	}
}

func TestNewInstallationTokenIsGivenTimeToSpread(t *testing.T) {
	simulateWith(t, organization, fakegithub.Options{TokenLag: 5 * time.Second}, func(f *fixture) {
		f.offer(appSecret(f.gh.AddApp(fakegithub.App{})))
		f.must(f.call())
		f.wantCalls(fakegithub.CallInstallationToken, 1)
		f.wantConditions()
	})
}

func TestAppWithoutThePermissionIsRefusedAtOnce(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		f.offer(appSecret(f.gh.AddApp(fakegithub.App{Rights: fakegithub.Rights{NoRunners: true}})))
		wantKind(t, f.call(), github.ErrLockedOut)
		f.wantCalls(fakegithub.CallRegistrationToken, 1)
	})
}

func TestRefusedCredentialsAreNamedAndTriedSparingly(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		f.gh.AddToken(fakegithub.Token, fakegithub.Rights{Scopes: []string{"other"}})
		for range 600 {
			if err := f.call(); !errors.Is(err, github.ErrNoAccess) || errors.Is(err, github.ErrNotFound) {
				t.Fatalf("got %v, want no access and nothing that reads as gone", err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		f.wantCalls(fakegithub.CallRegistrationToken, 6)
		f.wantConditions(notice.CredentialsRejected)
		if cure := f.board.Active()[0].Cure; f.Accepted() || !strings.Contains(cure, "Self-hosted runners") {
			t.Errorf("accepted: %t, cure: %s", f.Accepted(), cure)
		}

		f.gh.AddToken(fakegithub.Token, fakegithub.Rights{})
		time.Sleep(time.Minute)
		f.must(f.call())
		f.wantConditions()
	})
}

func TestRateLimitOnTokensIsWaitedOut(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		f.gh.Inject(fakegithub.Fault{Kind: fakegithub.RateLimit, Wait: 10 * time.Minute, Times: 1})
		go f.Keep(f.t.Context())
		time.Sleep(9 * time.Minute)
		f.wantCalls(fakegithub.CallRegistrationToken, 1)
		time.Sleep(2 * time.Minute)
		if !f.Accepted() {
			t.Error("not accepted after the limit's reset")
		}
	})
}

func TestLateCallerWaitsOnlyForTheRestOfARateLimit(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		f.gh.Inject(fakegithub.Fault{Kind: fakegithub.TooManyRequests, Wait: 50 * time.Minute, Times: 1})
		for _, want := range []time.Duration{50 * time.Minute, 26 * time.Minute, 2 * time.Minute} {
			if wait := github.RetryAfter(f.call()); wait != want {
				t.Errorf("told to wait %v, want %v", wait, want)
			}
			time.Sleep(24 * time.Minute)
		}
		f.must(f.call())
	})
}

func TestRESTLimitThatNamesNoWaitCostsAMinuteAndThenMore(t *testing.T) {
	for _, kind := range []fakegithub.FaultKind{fakegithub.TooManyRequests, fakegithub.SecondaryRateLimit} {
		simulate(t, organization, func(f *fixture) {
			// The calls before the refused one succeed each time.
			f.offer(appSecret(f.gh.AddApp(fakegithub.App{})))
			for range 2 {
				f.gh.Inject(fakegithub.Fault{Call: fakegithub.CallRegistrationToken, Kind: kind, Times: 5})
				for _, minutes := range []int{1, 2, 4, 8, 8} {
					wait := github.RetryAfter(f.call())
					if wait != time.Duration(minutes)*time.Minute {
						f.t.Fatalf("told to wait %v, want %d minutes", wait, minutes)
					}
					time.Sleep(wait)
				}
				f.must(f.call())
				f.gh.ExpireTokens()
			}
		})
	}
}

func TestRemainingIsThatOfTheLimitThatTokensSpend(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		var told []int
		client := github.NewClient(github.Options{Scope: f.Scope(), Credentials: f, Transport: f.gh, UserAgent: "test",
			OnAttempt: func(a github.Attempt) { told = append(told, a.Remaining) }})
		f.must(client.Authenticate(f.t.Context()))
		if want := []int{4999, -1}; !slices.Equal(told, want) {
			t.Errorf("remaining %v, want %v", told, want)
		}
	})
}

func TestSigningInShowsTheRightToRerun(t *testing.T) {
	for access, want := range map[fakegithub.ActionsAccess]github.Right{
		fakegithub.ActionsWrite: github.Granted, fakegithub.ActionsRead: github.Withheld, fakegithub.ActionsNone: github.Withheld,
	} {
		simulate(t, organization, func(f *fixture) {
			f.offer(appSecret(f.gh.AddApp(fakegithub.App{Rights: fakegithub.Rights{Actions: access}})))
			if f.must(f.call()); f.RerunRight() != want {
				t.Errorf("an App with access %v: got %v, want %v", access, f.RerunRight(), want)
			}
		})
	}
	for scopes, want := range map[string]github.Right{
		"admin:org, repo": github.Granted, "admin:org, repo:status": github.Withheld, "admin:org, public_repo": github.Unshown, "": github.Unshown,
	} {
		simulate(t, organization, func(f *fixture) {
			f.gh.AddToken(fakegithub.Token, fakegithub.Rights{OAuthScopes: scopes})
			if f.must(f.call()); f.RerunRight() != want {
				t.Errorf("a token with %q: got %v, want %v", scopes, f.RerunRight(), want)
			}
		})
	}
}

func TestRotationKeepsTheLastGoodCredentials(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		go f.Keep(f.t.Context())
		f.must(f.call())
		f.offer(map[string][]byte{github.KeyToken: []byte("ghp_second")})
		time.Sleep(time.Hour)
		f.must(f.call())
		f.wantConditions(notice.RotationRejected)

		f.gh.AddToken("ghp_second", fakegithub.Rights{})
		time.Sleep(time.Minute)
		f.gh.RevokeToken(fakegithub.Token)
		f.gh.ExpireTokens()
		f.must(f.call())
		f.wantConditions()
	})
}

func TestCredentialsAreNotShownToAnotherHost(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		_, err := f.For("https://other.example/acme")
		wantKind(t, err, github.ErrNoAccess)
		sibling, err := f.For(organization + "/shop")
		f.must(err)
		f.must(sibling.Authenticate(f.t.Context()))
	})
}

func TestParseCredentials(t *testing.T) {
	key := fakegithub.New(fakegithub.Options{}).AddApp(fakegithub.App{}).PrivateKeyPEM()
	for _, c := range []struct{ token, app, installation, key, want string }{
		{token: "\ufeffghp_secret\r\n", want: "personal access token"},
		{app: " Iv23li\n", key: strings.ReplaceAll(key, "\n", "\r\n"), want: "GitHub App Iv23li"},
		{want: "needs github_token"},
		{token: "Bearer ghp_secret", want: "holds a space"},
		{token: "ghp_secret", app: "1", key: key, want: "holds both"},
		{app: "1", want: "lacks github_app_private_key"},
		{key: key, want: "lacks github_app_id"},
		{app: "1", key: "ghp_secret", want: "not an unencrypted RSA key"},
		{app: "1", installation: "1.2e+07", key: key, want: "not a positive whole number"},
	} {
		credentials, err := github.ParseCredentials(map[string][]byte{
			github.KeyToken: []byte(c.token), github.KeyAppID: []byte(c.app),
			github.KeyInstallationID: []byte(c.installation), github.KeyPrivateKey: []byte(c.key),
		})
		if got := fmt.Sprintf("%v %+[1]v %#[1]v %v", credentials, err); !strings.Contains(got, c.want) || strings.Contains(got, "ghp_secret") {
			t.Errorf("got %q, want %q and no secret", got, c.want)
		}
	}
}

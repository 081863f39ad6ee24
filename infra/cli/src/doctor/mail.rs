//! Checks that SES will send the emails about subscriptions that were turned off.

use aws_config::SdkConfig;
use aws_sdk_sesv2::Client;

use crate::doctor::report::{CheckResult, aws_failure, failure, warning};

/// Checks that the sender's address, or a domain that covers it, is verified in SES.
pub(crate) async fn check_identity(aws: &SdkConfig, mail_from: Option<&str>) -> CheckResult {
    let Some(address) = mail_from else {
        return Err(warning("nobody is emailed when a subscription is turned off", "deploy with MailFrom"));
    };
    // A verified domain covers its addresses, and those of its subdomains.
    let domain = address.rsplit('@').next();
    let domains = std::iter::successors(domain, |domain| Some(domain.split_once('.')?.1));
    let mut problem = failure(
        format!("neither {address} nor its domain is an identity in SES in this region"),
        format!("run aws sesv2 create-email-identity --email-identity {address}, and follow the link that it sends"),
    );

    let ses = Client::new(aws);
    for identity in [address].into_iter().chain(domains.filter(|domain| domain.contains('.'))) {
        match ses.get_email_identity().email_identity(identity).send().await {
            Ok(found) if found.verified_for_sending_status => return Ok(format!("{identity} is verified")),
            Ok(_) => {
                let fix = "follow the link that SES sent, or for a domain add the DNS records that SES shows";
                problem = failure(format!("{identity} is not verified yet"), fix);
            }
            Err(error) if error.as_service_error().is_some_and(|error| error.is_not_found_exception()) => {}
            Err(error) => return Err(aws_failure("ses:GetEmailIdentity")(error)),
        }
    }
    Err(problem)
}

/// Checks that SES may send, and to any address.
pub(crate) async fn check_sandbox(aws: &SdkConfig) -> CheckResult {
    let account = Client::new(aws).get_account().send().await.map_err(aws_failure("ses:GetAccount"))?;
    if !account.sending_enabled {
        return Err(failure("SES has paused this account's sending", "see the account dashboard in SES's console"));
    }
    if !account.production_access_enabled {
        let what = "SES is in its sandbox, where it sends only to verified addresses";
        return Err(failure(what, "request production access on the account dashboard in SES's console"));
    }
    Ok("SES may send to any address".into())
}

//! What `quickstart` sets up in the local tenant.

use checkpost_protocol::{GitRef, RepositoryName};

use crate::access::credentials::{self, Grant};
use crate::access::{Permission, Principal};
use crate::runners::enrollment::{self, Invitation};
use crate::server::{Server, public_url};
use crate::{repositories, runners, tenants};

impl Server {
    /// Registers a repository, unless it is there.
    pub async fn add_local_repository(&self, name: &RepositoryName, branch: Option<&GitRef>) -> anyhow::Result<()> {
        let app = &self.service.app;
        let tenant = tenants::named(&app.store.reader, tenants::LOCAL).await?;
        if !repositories::list(&app.store.reader, &tenant.id).await?.iter().any(|it| it.name.eq_ignore_ascii_case(name))
        {
            repositories::add(
                app,
                &tenant,
                name,
                repositories::Settings { default_branch: branch.cloned(), ..Default::default() },
            )
            .await?;
        }
        Ok(())
    }

    /// An enrollment token, unless `enrolled_as` is still a runner.
    pub async fn invite_local_runner(&self, enrolled_as: Option<&str>) -> anyhow::Result<Option<String>> {
        let tx = self.service.app.write().await?;
        if runners::get(&*tx, enrolled_as.unwrap_or_default()).await?.is_some_and(|runner| runner.revoked_ms.is_none())
        {
            return Ok(None);
        }
        let name = &format!("quickstart-{}", checkpost_protocol::random_hex::<3>()).parse()?;
        let invitation = Invitation { name, labels: &[], repositories: &[], writes_baselines: true };
        let issued =
            enrollment::invite(&tx, &Principal::Operator, &tenants::named(&*tx, tenants::LOCAL).await?.id, invitation)
                .await?;
        tx.commit().await?;
        Ok(Some(issued.secret))
    }

    /// A link that signs the local tenant's admin in, and opens a run.
    pub async fn local_sign_in_link(&self, run_id: &str) -> anyhow::Result<String> {
        let app = &self.service.app;
        let tx = app.write().await?;
        let tenant_id = Some(tenants::named(&*tx, tenants::LOCAL).await?.id);
        let grant = Grant { tenant_id, permission: Permission::Admin, ..Grant::default() };
        let path = credentials::create_sign_in_link(&tx, grant, Some(run_id)).await?;
        tx.commit().await?;
        Ok(public_url(app).await?.join(&path))
    }
}

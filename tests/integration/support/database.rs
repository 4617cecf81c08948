//! An empty database on one of the servers that `tests/run` starts.

use mysql_async::prelude::Queryable;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::Output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MySQL if its URL is set, otherwise MariaDB.
    Mysql,
    Sqlite,
}

pub struct Database {
    pub engine: Engine,
    pub url: String,
    /// The schema on PostgreSQL, the database on MySQL.
    pub name: String,
    _folder: Option<TempDir>,
}

impl Engine {
    pub fn dialect(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
        }
    }

    pub fn server_url(self) -> String {
        let url = match self {
            Self::Postgres => std::env::var("POSTGRES_URL"),
            _ => std::env::var("MYSQL_URL").or_else(|_| std::env::var("MARIADB_URL")),
        };
        url.expect("these tests need database servers: start them with tests/run")
    }
}

fn new_name() -> String {
    format!("test_{:016x}", rand::random::<u64>())
}

impl Database {
    pub async fn new(engine: Engine) -> Self {
        if engine == Engine::Sqlite {
            let folder = TempDir::new().unwrap();
            return Self {
                engine,
                url: format!("sqlite://{}/store.db", folder.path().display()),
                name: new_name(),
                _folder: Some(folder),
            };
        }
        Self::at(engine, &engine.server_url()).await
    }

    /// On a server that the test has started itself.
    pub async fn at(engine: Engine, server: &str) -> Self {
        let name = new_name();
        Session::open(server).await.run(&format!("CREATE SCHEMA {name}")).await;
        let url = match engine {
            Engine::Postgres => format!("{server}?options=-csearch_path%3D{name}&application_name={name}"),
            _ => format!("{}/{name}", server.rsplit_once('/').unwrap().0),
        };
        Self { engine, url, name, _folder: None }
    }

    /// A connection from outside hotrow, as a DBA would open.
    pub async fn session(&self) -> Session {
        Session::open(&self.url).await
    }

    pub async fn run(&self, sql: &str) {
        self.session().await.run(sql).await;
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.session().await.number(sql).await
    }

    pub async fn item_number(&self, id: &str) -> i64 {
        self.number(&format!("SELECT number FROM hotrow_items WHERE id = '{id}'")).await
    }

    /// Runs a script as a DBA would. On MySQL that takes the client, whose command DELIMITER is.
    pub async fn run_script(&self, script: &str) {
        if self.engine != Engine::Mysql {
            return self.run(script).await;
        }
        let port = self.url.split([':', '/']).find(|part| part.parse::<u16>().is_ok()).unwrap();
        let mut client = Command::new("mariadb");
        client.args(["--no-defaults", "-h127.0.0.1", "-uroot", "-P", port, "--default-character-set=utf8mb4"]);
        client.args(["-e", script, &self.name]);
        Output::of(&mut client).await.exits(0);
    }

    /// Locks the matching items' hot rows until the session is dropped.
    pub async fn lock_items(&self, pattern: &str) -> Session {
        let mut session = self.session().await;
        if self.engine == Engine::Mysql {
            session.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await;
        }
        session.run(&format!("BEGIN; UPDATE hotrow_items SET pace = pace WHERE id LIKE '{pattern}'")).await;
        session
    }
}

pub enum Session {
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
    Sqlite(rusqlite::Connection),
}

impl Session {
    pub async fn open(url: &str) -> Self {
        Self::try_open(url).await.unwrap()
    }

    pub async fn try_open(url: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(if let Some(path) = url.strip_prefix("sqlite://") {
            Self::Sqlite(rusqlite::Connection::open(path)?)
        } else if url.starts_with("mysql") {
            Self::Mysql(mysql_async::Conn::from_url(url).await?)
        } else {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
            tokio::spawn(connection);
            Self::Postgres(client)
        })
    }

    pub async fn try_run(&mut self, sql: &str) -> Result<(), String> {
        match self {
            Self::Postgres(client) => client.batch_execute(sql).await.map_err(|error| format!("{error:?}")),
            Self::Mysql(connection) => connection.query_drop(sql).await.map_err(|error| error.to_string()),
            Self::Sqlite(connection) => connection.execute_batch(sql).map_err(|error| error.to_string()),
        }
    }

    pub async fn run(&mut self, sql: &str) {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    pub async fn column_names(&mut self, query: &str) -> Vec<String> {
        match self {
            Self::Postgres(client) => {
                client.prepare(query).await.unwrap().columns().iter().map(|column| column.name().into()).collect()
            }
            Self::Mysql(connection) => {
                connection.prep(query).await.unwrap().columns().iter().map(|column| column.name_str().into()).collect()
            }
            Self::Sqlite(connection) => connection.prepare(query).unwrap().column_names().map(Into::into).collect(),
        }
    }

    pub async fn number(&mut self, sql: &str) -> i64 {
        match self {
            Self::Postgres(client) => {
                let first = |message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None };
                let row = client.simple_query(sql).await.unwrap().into_iter().find_map(first).unwrap();
                row.get(0).unwrap().parse().unwrap()
            }
            Self::Mysql(connection) => connection.query_first(sql).await.unwrap().unwrap(),
            Self::Sqlite(connection) => connection.query_row(sql, [], |row| row.get(0)).unwrap(),
        }
    }
}

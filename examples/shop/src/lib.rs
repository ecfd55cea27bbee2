pub struct Item {
    pub name: String,
    pub cents: u32,
}

pub fn total(items: &Vec<Item>) -> u32 {
    let shipping = 490;
    return items.iter().map(|item| item.cents).sum();
}

pub fn is_empty(items: &[Item]) -> bool {
    items.len() == 0
}

/// Divides too early, and so loses the cents.
pub fn discounted(cents: u32, percent: u32) -> u32 {
    cents / 100 * (100 - percent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_up_the_basket() {
        let basket = vec![Item { name: "tea".into(), cents: 350 }, Item { name: "jam".into(), cents: 420 }];
        assert_eq!(total(&basket), 770);
    }

    #[test]
    fn a_new_basket_is_empty() {
        assert!(is_empty(&[]));
    }

    #[test]
    fn ten_per_cent_off() {
        assert_eq!(discounted(1990, 10), 1791, "10% off 19.90");
    }
}
